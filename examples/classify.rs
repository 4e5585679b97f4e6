//! Trains a sentiment classifier on the sample reviews, scores it and labels a text.
//!
//! `cargo run --release --example classify` downloads bert-base-chinese (412 MB) the first time.

use xinhuo::Device;
use xinhuo::data::{ReadOptions, read_labelled};
use xinhuo::models::TextClassifier;
use xinhuo::train::{ExistingOutput, TrainOptions, train_classifier};

fn main() -> xinhuo::Result<()> {
    let device = Device::auto()?;
    let labelled = read_labelled("examples/data/reviews-train.csv", &ReadOptions::default())?;
    let options = TrainOptions { existing: ExistingOutput::Overwrite, ..Default::default() };
    train_classifier(&device, &labelled, None, "weights/example", &options)?;

    let classifier = TextClassifier::load(&device, "weights/example")?;
    let test = read_labelled("examples/data/reviews-test.csv", &ReadOptions::default())?;
    println!("accuracy {:.3}", classifier.evaluate(&test)?.accuracy);
    println!("{:?}", classifier.predict(&["送餐太慢了，饭都凉了".into()])?[0]);
    Ok(())
}
