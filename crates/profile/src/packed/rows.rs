//! Rows of numbers, each column in as few bits as vary among nearby rows. A column that does not vary is free.

const BLOCK_ROWS: usize = 512;

#[derive(Clone, Copy, Debug, Default)]
struct Column {
    /// The bits above the mask, which are the same in every row.
    shared: u64,
    mask: u64,
    /// In bits, from the start of a row.
    offset: usize,
}

#[derive(Debug)]
struct Block<const N: usize> {
    columns: [Column; N],
    row_bits: usize,
    len: usize,
    /// With room to read two words from any row's start or end.
    words: Box<[u64]>,
}

impl<const N: usize> Block<N> {
    fn pack(rows: &[[u64; N]]) -> Self {
        let (first, mut varying) = (rows[0], [0; N]);
        for row in rows {
            (0..N).for_each(|at| varying[at] |= row[at] ^ first[at]);
        }
        let (mut columns, mut row_bits) = ([Column::default(); N], 0);
        for (at, column) in columns.iter_mut().enumerate() {
            let mask = u64::MAX.checked_shr(varying[at].leading_zeros()).unwrap_or(0);
            *column = Column { shared: first[at] & !mask, mask, offset: row_bits };
            row_bits += mask.count_ones() as usize;
        }
        let mut words = vec![0; rows.len() * row_bits / 64 + 2].into_boxed_slice();
        for (at, column) in columns.iter().enumerate().filter(|(_, column)| column.mask != 0) {
            for (index, row) in rows.iter().enumerate() {
                let (bit, value) = (index * row_bits + column.offset, row[at] & column.mask);
                words[bit / 64] |= value << (bit % 64);
                words[bit / 64 + 1] |= value >> 1 >> (63 - bit % 64);
            }
        }
        Block { columns, row_bits, len: rows.len(), words }
    }

    /// It cannot panic, so that the compiler drops the columns that a caller does not use.
    #[inline(always)]
    fn cell(&self, index: usize, at: usize) -> u64 {
        let Column { shared, mask, offset } = self.columns[at];
        let bit = index * self.row_bits + offset;
        let Some(&[low, high]) = self.words.get(bit / 64..bit / 64 + 2) else { return 0 };
        shared | ((u128::from(high) << 64 | u128::from(low)) >> (bit % 64)) as u64 & mask
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a, const N: usize>(&'a Block<N>, usize);

impl<const N: usize> Row<'_, N> {
    #[inline(always)]
    pub fn get(self, column: usize) -> u64 {
        self.0.cell(self.1, column)
    }
}

/// Rows can be read once it is finished.
#[derive(Debug, Default)]
pub(crate) struct PackedRows<const N: usize> {
    blocks: Vec<Block<N>>,
    pending: Vec<[u64; N]>,
    len: usize,
}

impl<const N: usize> PackedRows<N> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn push(&mut self, row: [u64; N]) {
        self.pending.push(row);
        self.len += 1;
        if self.pending.len() == BLOCK_ROWS {
            self.finish();
        }
    }

    /// Nothing may be pushed afterwards.
    pub fn finish(&mut self) {
        if !self.pending.is_empty() {
            self.blocks.push(Block::pack(&self.pending));
            self.pending.clear();
        }
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_, N> {
        Row(&self.blocks[index / BLOCK_ROWS], index % BLOCK_ROWS)
    }

    /// It need not be finished for this.
    #[inline(always)]
    pub fn get(&self, index: usize) -> [u64; N] {
        let Some(block) = self.blocks.get(index / BLOCK_ROWS) else { return self.pending[index % BLOCK_ROWS] };
        let mut row = [0; N];
        for (at, cell) in row.iter_mut().enumerate() {
            *cell = block.cell(index % BLOCK_ROWS, at);
        }
        row
    }

    /// Frees each block when its rows have been visited.
    pub fn consume(self, mut visit: impl FnMut(Row<'_, N>)) {
        for block in self.blocks {
            (0..block.len).for_each(|index| visit(Row(&block, index)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_of_every_width_come_back_and_a_constant_one_is_free() {
        for width in 1..=64 {
            let row = |index: u64| [index % 3, u64::MAX, index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - width), 7];
            let mut table = PackedRows::default();
            (0..2500).for_each(|index| table.push(row(index)));
            table.finish();
            assert!((0..2500).all(|index| [0, 1, 2, 3].map(|at| table.row(index).get(at)) == row(index as u64)));
            assert_eq!((table.len(), table.blocks[0].row_bits), (2500, 2 + width));
        }
    }
}
