//! One passage's meaning, as it is stored.

/// A direction, to within a byte in each dimension.
#[derive(Clone, Debug)]
pub struct Vector(pub(super) Vec<u8>);

impl Vector {
    #[expect(clippy::cast_possible_truncation, reason = "each part is scaled to fit")]
    pub fn of(parts: &[f32]) -> Self {
        let largest = parts.iter().fold(f32::EPSILON, |largest, part| largest.max(part.abs()));
        Self(
            parts.iter().map(|it| ((it / largest * 127.0).round() as i8).cast_unsigned()).collect(),
        )
    }
}

/// A stored vector's parts, scaled to a length of 1.
pub(super) fn unit_parts(vector: &[u8]) -> impl Iterator<Item = f32> {
    let scale = length(vector).recip();
    vector.iter().map(move |part| f32::from(part.cast_signed()) * scale)
}

/// At least 1, so that an erased vector can be divided by it.
pub(super) fn length(vector: &[u8]) -> f32 {
    dot(vector, vector).sqrt().max(1.0)
}

#[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
pub(super) fn dot(a: &[u8], b: &[u8]) -> f32 {
    let product = |(a, b): (&u8, &u8)| i32::from(a.cast_signed()) * i32::from(b.cast_signed());
    a.iter().zip(b).map(product).sum::<i32>() as f32
}
