import js from "@eslint/js";
import globals from "globals";

const asMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "write", "setHTMLUnsafe"];

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": [
        "error",
        ...asMarkup.map((property) => ({ property, message: "Labels must stay text: use h()." })),
      ],
      "no-restricted-syntax": [
        "error",
        { selector: "Identifier[name='dangerouslySetInnerHTML']", message: "Labels must stay text." },
        {
          selector: "ImportDefaultSpecifier, ImportNamespaceSpecifier, ExportDefaultDeclaration",
          message: "labelmill joins the modules into one scope, so only named imports work.",
        },
      ],
    },
  },
  {
    files: ["scripts/**"],
    languageOptions: { globals: globals.node },
    rules: { "no-restricted-syntax": "off", "no-restricted-properties": "off" },
  },
];
