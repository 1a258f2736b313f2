//! A provider with batch jobs, for `scripts/bench`. It prints its base URL and serves until standard input
//! ends, then prints how many requests and jobs it got.

fn main() -> std::io::Result<()> {
    let endpoint = labelmill_endpoint::Endpoint::labelling("L0");
    println!("{}", endpoint.url());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    println!("{} {}", endpoint.count(), endpoint.jobs().len());
    Ok(())
}
