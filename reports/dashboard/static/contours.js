// The outline of one label in a mask, by marching squares.

// The middles of a square's sides, as [across, down] from the centre of its upper left pixel.
const TOP = [0.5, 0];
const RIGHT = [1, 0.5];
const BOTTOM = [0.5, 1];
const LEFT = [0, 0.5];

// The lines through a square, by which corners are inside: 8 upper left, 4 upper right, 2 lower right, 1 lower left.
const CROSSINGS = [
  [],
  [[LEFT, BOTTOM]],
  [[BOTTOM, RIGHT]],
  [[LEFT, RIGHT]],
  [[TOP, RIGHT]],
  [[LEFT, TOP], [BOTTOM, RIGHT]],
  [[TOP, BOTTOM]],
  [[LEFT, TOP]],
  [[LEFT, TOP]],
  [[TOP, BOTTOM]],
  [[TOP, RIGHT], [LEFT, BOTTOM]],
  [[TOP, RIGHT]],
  [[LEFT, RIGHT]],
  [[BOTTOM, RIGHT]],
  [[LEFT, BOTTOM]],
  [],
];

// A path in pixels from the mask's corner, so that the first pixel's centre is at (0.5, 0.5).
export function outline(mask, columns, label) {
  const path = new Path2D();
  if (!mask.includes(label)) return path;
  const inside = (row, column) => (column >= 0 && column < columns && mask[row * columns + column] === label ? 1 : 0);
  const lastRow = Math.floor(mask.lastIndexOf(label) / columns);
  for (let row = Math.floor(mask.indexOf(label) / columns) - 1; row <= lastRow; row++) {
    for (let column = -1; column < columns; column++) {
      const upper = 8 * inside(row, column) + 4 * inside(row, column + 1);
      const lower = 2 * inside(row + 1, column + 1) + inside(row + 1, column);
      for (const [from, to] of CROSSINGS[upper + lower]) {
        path.moveTo(column + 0.5 + from[0], row + 0.5 + from[1]);
        path.lineTo(column + 0.5 + to[0], row + 0.5 + to[1]);
      }
    }
  }
  return path;
}
