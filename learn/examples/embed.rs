//! `embed MODEL_FOLDER TABLE.csv VECTORS`: embeds the table's first column, writes the vectors as
//! little-endian 32-bit floats, and prints the seconds that the embedding took.

use std::error::Error;
use std::time::Instant;

use labelmill_learn::Encoder;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, table, vectors] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: embed MODEL_FOLDER TABLE.csv VECTORS".into());
    };
    let rows: Vec<_> = csv::Reader::from_path(table)?
        .records()
        .collect::<Result<_, _>>()?;
    let texts: Vec<&str> = rows.iter().map(|row| &row[0]).collect();
    let encoder = Encoder::open(model.as_ref())?;
    let start = Instant::now();
    let embedded = encoder.embed(&texts);
    println!("{}", start.elapsed().as_secs_f64());
    let numbers = embedded.iter().flatten();
    Ok(std::fs::write(
        vectors,
        numbers
            .flat_map(|number| number.to_le_bytes())
            .collect::<Vec<_>>(),
    )?)
}
