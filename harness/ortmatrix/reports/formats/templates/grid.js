// The grid is one tab stop, and a chosen cell shows its reason.
const grid = document.querySelector(".grid");
const box = document.getElementById("cell");
const [closer, title, body] = box.children;
const rows = [...grid.rows].map((row) => [...row.querySelectorAll("button")]).filter((r) => r.length);
let current = rows[0][0];
let shownAt = 0;

function moveTo(cell) {
  current.tabIndex = -1;
  current.classList.remove("chosen");
  current = cell;
  cell.tabIndex = 0;
  cell.focus();
}

function show() {
  const reason = document.getElementById(current.dataset.why);
  title.textContent = current.getAttribute("aria-label");
  body.replaceChildren(...(reason ? reason.cloneNode(true).children : []));
  current.classList.add("chosen");
  box.hidden = false;
  // The box keeps to the bottom of the window, where it must not cover its own cell.
  const overlap = current.getBoundingClientRect().bottom + 8 - box.getBoundingClientRect().top;
  if (overlap > 0) scrollBy(0, overlap);
  shownAt = scrollY;
}

function close() {
  box.hidden = true;
  moveTo(current);
}

grid.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  moveTo(target);
  show();
});
grid.addEventListener("keydown", (event) => {
  const y = rows.findIndex((row) => row.includes(current));
  const x = rows[y].indexOf(current);
  const moves = {
    ArrowLeft: [y, x - 1], ArrowRight: [y, x + 1], ArrowUp: [y - 1, x], ArrowDown: [y + 1, x],
    Home: [y, 0], End: [y, rows[y].length - 1],
  };
  if (!Object.hasOwn(moves, event.key)) return;
  event.preventDefault();
  const [row, column] = moves[event.key];
  moveTo(rows[row]?.[column] ?? current);
  if (!box.hidden) show();
});
closer.addEventListener("click", close);
document.addEventListener("keydown", ({ key }) => key === "Escape" && !box.hidden && close());
addEventListener("scroll", () => {
  if (Math.abs(scrollY - shownAt) > 40) box.hidden = true;
});

// Where the grid is wider than the window, it opens on the model's own opset.
document.getElementById("sweep").addEventListener("toggle", () => {
  const own = grid.querySelector("thead .own");
  const frame = grid.parentElement;
  if (own) frame.scrollLeft += own.getBoundingClientRect().right + 2 * own.offsetWidth - frame.getBoundingClientRect().right;
});
current.tabIndex = 0;
document.querySelector(".scripted").hidden = false;
