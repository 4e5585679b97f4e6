//! What random cases may miss: both sides of each limit between kernels, and values that are not finite.

use xinhuo::ops::{self, AdamW, SoftmaxKl, Target, Update};
use xinhuo::{Device, Precision, Tape, Tensor};

use super::faults::check_op;
use super::{gpu, on_emulator};

#[test]
fn each_softmax_kernel_is_right_at_its_limits() {
    on_emulator(|| {
        for classes in [4, 5, 128, 129, 8192, 8193, 21_128, 22_528, 22_529] {
            for target in ["labels", "logits", "probabilities,target_temperature=0,threshold=0.1,impossible=true"] {
                check_op("softmax-kl", &format!("rows=3,classes={classes},target={target}"));
            }
        }
    });
}

#[test]
fn sums_in_two_levels_are_right() {
    on_emulator(|| {
        check_op("embedding", "tokens=700,vocabulary=11,columns=12,tables=2");
        check_op("linear", "rows=33000,inputs=1,outputs=3,activation=gelu");
        check_op("layer-norm", "rows=1030,columns=8");
        check_op("layer-norm", "rows=5,columns=8197");
        check_op("adamw", "size=16385,tensors=200");
    });
}

/// The losses and gradients of rows that hold -∞ or NaN.
fn softmax_of_extremes(device: &Device, classes: usize, target_temperature: f32) -> Vec<f32> {
    let rows = [[f32::NEG_INFINITY; 2], [1.0, f32::NEG_INFINITY], [f32::NAN, 1.0], [1.0, 2.0], [2.0, 2.0]];
    let matrix = |order: [usize; 5]| {
        let values = order.map(|row| rows[row].into_iter().cycle().take(classes)).into_iter().flatten();
        Tensor::from_slice(device, 5, classes, &Vec::from_iter(values)).unwrap()
    };
    let (logits, target, mut tape) = (matrix([0, 1, 2, 3, 3]).tracked(), matrix([3, 0, 3, 2, 4]), Tape::recording());
    let settings = SoftmaxKl { target_temperature, ..Default::default() };
    let losses = ops::softmax_kl(&mut tape, &logits, Target::Logits(&target), settings).unwrap();
    tape.backward(&losses).unwrap();
    [losses.values().unwrap(), logits.gradient().unwrap().take().unwrap().values().unwrap()].concat()
}

#[test]
fn softmax_treats_infinity_and_nan_as_the_cpu_does() {
    on_emulator(|| {
        let devices = [gpu(Precision::F32), Device::cpu(Precision::F32).unwrap()];
        for (classes, temperature) in
            [3, 131, 8195, 22_531].into_iter().flat_map(|classes| [(classes, 1.0), (classes, 0.0)])
        {
            let [ours, expected] = devices.each_ref().map(|device| softmax_of_extremes(device, classes, temperature));
            for (index, (ours, expected)) in ours.into_iter().zip(expected).enumerate() {
                let agree =
                    (ours - expected).abs() <= 1e-4 * expected.abs().max(1.0) || ours.is_nan() && expected.is_nan();
                assert!(agree, "{classes} classes at {temperature}: value {index} is {ours}, not {expected}");
            }
        }
    });
}

#[test]
fn adamw_changes_nothing_when_a_gradient_is_not_finite() {
    on_emulator(|| {
        let device = gpu(Precision::F32);
        let [mut value, mut mean, mut square, gradient] =
            [1.0, 2.0, 3.0, f32::INFINITY].map(|last| Tensor::from_slice(&device, 1, 2, &[1.0, last]).unwrap());
        let (learning_rate, weight_decay, step) = (1.0, 0.5, 1);
        let (value, gradient, mean, square) = (&mut value, &gradient, &mut mean, &mut square);
        let mut updates = [Update { value, gradient, mean, square, learning_rate, weight_decay, step }];
        let norm = ops::adamw(&device, &mut updates, AdamW::default()).unwrap();
        assert_eq!(norm, f32::INFINITY);
        let [Update { value, mean, square, .. }] = updates;
        assert_eq!(
            [value, mean, square].map(|tensor| tensor.values().unwrap().to_vec()),
            [[1.0; 2], [1.0, 2.0], [1.0, 3.0]]
        );
    });
}
