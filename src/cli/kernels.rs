//! `--kernels DIR`, for the commands that engineers use.

use std::path::PathBuf;

use serde_json::json;
use xinhuo::device::KernelSources;
use xinhuo::{Device, DeviceKind, DeviceOptions};

use super::Global;
use super::console::{Failure, print, print_json};

const ARCHITECTURES: [u32; 2] = [80, 90];

#[derive(clap::Args)]
pub struct Kernels {
    /// Use this folder's .cu and .cuh files in place of the built-in ones; without a GPU, only compile them
    #[arg(long = "kernels", value_name = "DIR", global = true)]
    pub folder: Option<PathBuf>,
}

impl Kernels {
    /// How to open the device. `None` if there are kernels but no GPU to run them: they have then been compiled.
    pub fn device_options(&self, global: &Global) -> Result<Option<DeviceOptions>, Failure> {
        let options = DeviceOptions { kernels: self.folder.clone(), ..global.device_options() };
        let Some(folder) = &self.folder else { return Ok(Some(options)) };
        let sources = KernelSources::load(Some(folder))?;
        let reason = match Device::open(&options) {
            Ok(device) if device.gpu_info().is_some() => return Ok(Some(options)),
            Ok(_) if options.kind == DeviceKind::Cpu => "the device is the CPU".into(),
            Ok(device) => device.unusable_gpu().map_or("there is no GPU".into(), ToString::to_string),
            Err(error) => return Err(error.into()),
        };
        // A header can break any file.
        let has_header =
            folder.read_dir()?.flatten().any(|entry| entry.path().extension().is_some_and(|end| end == "cuh"));
        for name in sources.names().filter(|name| has_header || folder.join(format!("{name}.cu")).exists()) {
            let mut logs = Vec::new();
            for architecture in ARCHITECTURES {
                logs.push(sources.compile(name, architecture)?.log);
            }
            match global.json {
                true => print_json(
                    &json!({"file": format!("{name}.cu"), "ran": false, "sm_80": logs[0], "sm_90": logs[1]}),
                )?,
                false => print(format!("{name}.cu compiles for sm_80 and sm_90\n{}", logs[1]).trim_end())?,
            }
        }
        log::warn!("the kernels were only compiled, and nothing ran: {reason}");
        Ok(None)
    }
}
