//! Reads tensors from a safetensors file: the length of a JSON header, the header, then the numbers.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

pub struct Weights {
    file: File,
    header: Map<String, Value>,
    /// Where the numbers start in the file, and how many bytes of them there are.
    start: u64,
    bytes: u64,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: [u64; 2],
}

impl Weights {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        let start = length.saturating_add(8);
        let bytes = file.metadata()?.len().checked_sub(start);
        let bytes = bytes.ok_or_else(|| io::Error::other("it is not a safetensors file"))?;
        let header = serde_json::from_reader(io::BufReader::new((&file).take(length)))?;
        Ok(Self {
            file,
            header,
            start,
            bytes,
        })
    }

    /// The numbers of the tensor `name`, which must have this shape.
    pub fn tensor(&self, name: &str, shape: &[usize]) -> io::Result<Vec<f32>> {
        let fault = |problem: &str| io::Error::other(format!("the tensor {name} {problem}"));
        let entry = self
            .header
            .get(name)
            .or_else(|| self.header.get(&format!("bert.{name}")));
        let entry = Entry::deserialize(entry.ok_or_else(|| fault("is missing"))?)?;
        if entry.dtype != "F32" {
            return Err(fault(&format!(
                "holds {}, and only F32 is supported",
                entry.dtype
            )));
        }
        let [from, to] = entry.data_offsets;
        let count = shape
            .iter()
            .fold(1, |count: usize, &size| count.saturating_mul(size));
        if entry.shape != shape
            || to.checked_sub(from) != (count as u64).checked_mul(4)
            || from > to
        {
            return Err(fault("has another shape than config.json says"));
        }
        if to > self.bytes {
            return Err(fault("is cut off"));
        }
        (&self.file).seek(SeekFrom::Start(self.start + from))?;
        let (mut numbers, mut buffer) = (Vec::with_capacity(count), vec![[0; 4]; 1 << 16]);
        while numbers.len() < count {
            let part = &mut buffer[..(count - numbers.len()).min(1 << 16)];
            (&self.file).read_exact(part.as_flattened_mut())?;
            numbers.extend(part.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        }
        Ok(numbers)
    }
}
