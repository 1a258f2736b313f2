//! Labels and group names as small numbers.

use unicode_normalization::UnicodeNormalization;

use crate::FastMap;

/// Numbers each distinct text. Spellings that are equal after NFC share a number.
pub struct Names {
    numbers: FastMap<Box<str>, u32>,
    texts: Vec<Box<str>>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            numbers: FastMap::default(),
            texts: vec!["".into()],
        }
    }
}

impl Names {
    /// The number of the empty text.
    pub const BLANK: u32 = 0;

    /// The number of a text, which is given one if it is new.
    pub fn number(&mut self, text: &str) -> u32 {
        if text.is_empty() {
            return Self::BLANK;
        }
        if let Some(&number) = self.numbers.get(text) {
            return number;
        }
        let normal: Box<str> = text.nfc().collect();
        let number = *self.numbers.entry(normal).or_insert_with_key(|normal| {
            self.texts.push(normal.clone());
            (self.texts.len() - 1) as u32
        });
        self.numbers.insert(text.into(), number);
        number
    }

    /// The NFC form of what was given this number.
    pub fn text(&self, number: u32) -> &str {
        self.get(number).unwrap_or_default()
    }

    /// `None` past the last number.
    pub fn get(&self, number: u32) -> Option<&str> {
        self.texts.get(number as usize).map(|text| &**text)
    }

    /// The texts in code-point order, and for each number its place among them.
    pub(crate) fn sorted(&self) -> (Vec<&str>, Vec<u32>) {
        let mut order: Vec<(&str, usize)> =
            self.texts.iter().map(|text| &**text).zip(0..).collect();
        order.sort_unstable();
        let mut places = vec![0; order.len()];
        for (place, &(_, number)) in (0..).zip(&order) {
            places[number] = place;
        }
        (order.into_iter().map(|(text, _)| text).collect(), places)
    }
}

/// Whether two labels are equal after NFC.
pub fn same_label(a: &str, b: &str) -> bool {
    a == b || (!(a.is_ascii() && b.is_ascii()) && a.nfc().eq(b.nfc()))
}
