//! Labels rows from memory with the offline baseline, shows the progress, and prints the accuracy.

use labelmill::{Engine, Event, Job, Source, Storage};

fn main() -> labelmill::Result<()> {
    let rows = (0..200).map(|number| match number % 2 {
        0 => [
            format!("I was charged twice for order {number}"),
            "billing".into(),
        ],
        _ => [format!("Parcel {number} has not come"), "delivery".into()],
    });
    // For a language model, set `job.connection.model` and a budget in `job.spending.max_cost`.
    let job = Job::default();
    let plan = Engine::default().plan(job, Source::from_rows(["text", "label"], rows))?;
    let mut run = plan.start(Storage::Memory)?;
    for event in run.events() {
        if let Event::Progress(progress) = event {
            eprintln!("{progress}");
        }
    }
    let scores = run.wait()?.run.score()?;
    println!("Accuracy: {:?}", scores.accuracy());
    Ok(())
}
