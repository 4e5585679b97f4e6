//! `xinhuo devices`.

use serde_json::json;
use xinhuo::{Device, DeviceKind, DeviceOptions};

use super::Global;
use super::console::{Outcome, columns, print, print_json};

/// List the devices of this machine, and mark the one that would be used
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xinhuo devices --json")]
pub struct Arguments {}

impl Arguments {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let chosen = global.open_device()?.name();
        let open = |kind| Device::open(&DeviceOptions { kind, ..global.device_options() });
        let mut devices = Vec::from_iter(open(DeviceKind::Cpu));
        let mut gpus = (0..).map(|number| open(DeviceKind::Cuda(number)));
        let no_gpu = gpus.find_map(|gpu| gpu.map(|gpu| devices.push(gpu)).err());
        let no_gpu = no_gpu.filter(|_| devices.len() == 1).map(|cause| cause.to_string());
        if global.json {
            let describe = |device: &Device| {
                json!({
                    "name": device.name(),
                    "gpu": device.gpu_info().map(|gpu| &gpu.name),
                    "instruction_set": device.instruction_set(),
                    "precision": device.precision().to_string(),
                    "threads": device.threads(),
                    "chosen": device.name() == chosen,
                })
            };
            return print_json(&json!({"devices": Vec::from_iter(devices.iter().map(describe)), "no_gpu": no_gpu}));
        }
        let mut rows = vec![["device", "instructions", "precision", "threads"].map(String::from).to_vec()];
        for device in &devices {
            let name = if device.name() == chosen { format!("{chosen} (chosen)") } else { device.name() };
            rows.push(vec![
                name,
                device.instruction_set(),
                device.precision().to_string(),
                device.threads().to_string(),
            ]);
        }
        print(columns(&rows))?;
        no_gpu.map_or(Ok(()), |cause| print(format!("\nno GPU: {cause}")))
    }
}
