//! Dense linear algebra, all of it built on one vectorised matrix product.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_simd::SimdOp;
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, NdTensorView};
use rten_vecmath::SumSquare;

pub type Matrix = NdTensor<f32, 2>;
pub type View<'a> = NdTensorView<'a, f32, 2>;
pub type Options<'a> = GemmOptions<'a, f32, f32, f32>;

/// Below this size, plain loops invert a matrix faster than products do.
const SMALL: usize = 32;

/// `out = alpha · a b + beta · out + bias`, with `out` in row-major order.
pub fn multiply_into(out: &mut [f32], a: View<'_>, b: GemmInputB<'_, f32>, options: Options<'_>) {
    GemmExecutor::<f32>::new()
        .gemm(out, GemmInputA::Unpacked(a), b, options)
        .expect("the shapes of a product agree");
}

pub fn multiply(a: View<'_>, b: View<'_>) -> Matrix {
    let shape = [a.size(0), b.size(1)];
    let mut out = vec![0.0; shape[0] * shape[1]];
    multiply_into(&mut out, a, GemmInputB::Unpacked(b), Options::default());
    Matrix::from_data(shape, out)
}

/// Scales a vector to unit length, unless it is zero.
pub fn normalize(vector: &mut [f32]) {
    let length = SumSquare::new(vector).dispatch().sqrt().max(1e-12);
    vector.iter_mut().for_each(|value| *value /= length);
}

/// For a positive definite `a`, the lower triangular `w` with `wᵀ w = a⁻¹`: the inverse of its Cholesky factor.
pub fn inverse_factor(a: View<'_>) -> Matrix {
    let size = a.size(0);
    if size <= SMALL {
        return small_inverse_factor(a);
    }
    let half = size / 2;
    let top = inverse_factor(a.slice((..half, ..half)));
    let below = multiply(a.slice((half.., ..half)), top.transposed());
    let mut complement = a.slice((half.., half..)).to_vec();
    let subtract = Options {
        alpha: -1.0,
        beta: 1.0,
        ..Options::default()
    };
    multiply_into(
        &mut complement,
        below.view(),
        GemmInputB::Unpacked(below.transposed()),
        subtract,
    );
    let bottom = inverse_factor(Matrix::from_data([size - half; 2], complement).view());
    let mut corner = multiply(bottom.view(), multiply(below.view(), top.view()).view());
    corner.apply(|value| -value);
    let mut whole = Matrix::zeros([size, size]);
    whole.slice_mut((..half, ..half)).copy_from(&top);
    whole.slice_mut((half.., ..half)).copy_from(&corner);
    whole.slice_mut((half.., half..)).copy_from(&bottom);
    whole
}

/// Gram-Schmidt on the unit vectors, in the inner product that `a` defines.
fn small_inverse_factor(a: View<'_>) -> Matrix {
    let (size, a) = (a.size(0), a.to_vec());
    let mut w = vec![0.0_f32; size * size];
    for i in 0..size {
        let (earlier, row) = w.split_at_mut(i * size);
        let mut rest = a[i * size + i];
        row[i] = 1.0;
        for other in earlier.chunks(size) {
            let shared: f32 = other
                .iter()
                .zip(&a[i * size..][..i])
                .map(|(w, a)| w * a)
                .sum();
            rest -= shared * shared;
            row[..i]
                .iter_mut()
                .zip(other)
                .for_each(|(w, other)| *w -= shared * other);
        }
        let length = rest.max(1e-6).sqrt();
        row[..=i].iter_mut().for_each(|w| *w /= length);
    }
    Matrix::from_data([size, size], w)
}

/// `a⁻¹ b`, given the [`inverse_factor`] of `a`.
pub fn solve(factor: &Matrix, b: View<'_>) -> Matrix {
    multiply(factor.transposed(), multiply(factor.view(), b).view())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_solution_gives_back_the_right_hand_side() {
        for size in [1, 7, 33, 150] {
            let x = Matrix::from_fn([size, 9], |[i, j]| ((i * 31 + j * 17) as f32).sin());
            let mut a = multiply(x.view(), x.transposed());
            (0..size).for_each(|i| a[[i, i]] += 0.5);
            let solution = solve(&inverse_factor(a.view()), x.view());
            let back = multiply(a.view(), solution.view());
            assert!(
                back.iter().zip(x.iter()).all(|(a, b)| (a - b).abs() < 1e-3),
                "{size}"
            );
        }
    }
}
