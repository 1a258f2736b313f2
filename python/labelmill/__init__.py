"""Label the rows of a table with language models, and say how far the labels can be trusted.

`label` makes a `Run`, and `open` reads a stored one. `report`, `compare`, `estimate`, `regress`,
`agree` and `methods` take runs or plain tables.
"""

from . import _native
from ._codebook import Codebook
from ._errors import (
    CostNotApprovedError,
    Error,
    HaltedError,
    InputError,
    LabelmillWarning,
    OutputBusyError,
    OutputExistsError,
    ProviderError,
    UsageError,
)
from ._label import Plan, alabel, label, plan
from ._results import Result, Sheet
from ._study import Run, agree, compare, estimate, methods, open, regress, report, review

__version__ = _native.version()
__all__ = [
    "Codebook",
    "CostNotApprovedError",
    "Error",
    "HaltedError",
    "InputError",
    "LabelmillWarning",
    "OutputBusyError",
    "OutputExistsError",
    "Plan",
    "ProviderError",
    "Result",
    "Run",
    "Sheet",
    "UsageError",
    "agree",
    "alabel",
    "compare",
    "estimate",
    "label",
    "methods",
    "open",
    "plan",
    "regress",
    "report",
    "review",
]
