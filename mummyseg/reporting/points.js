// Answers stay in the browser's storage as they are given, so that closing the page loses none.
const points = [...document.querySelectorAll(".point")];
const storageKey = "mummyseg " + document.querySelector("[data-draw]").dataset.draw;
const stored = JSON.parse(localStorage.getItem(storageKey) || "{}");
const answerOf = (point) => point.querySelector(":checked")?.value ?? "";
let current = 0;

function show(index) {
  points[current].classList.remove("current");
  current = Math.max(0, Math.min(points.length - 1, index));
  points[current].classList.add("current");
  points[current].scrollIntoView({ block: "center" });
  points[current].focus({ preventScroll: true });
  document.getElementById("count").textContent = `${points.filter(answerOf).length} of ${points.length} answered`;
}

points.forEach((point, index) => {
  const isOpen = !answerOf(point); // The project's answer may be a later correction.
  for (const choice of point.querySelectorAll("input")) {
    if (isOpen && choice.value === stored[point.dataset.at]) choice.checked = true;
    choice.addEventListener("click", () => {
      stored[point.dataset.at] = choice.value;
      localStorage.setItem(storageKey, JSON.stringify(stored));
      show(index + 1);
    });
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (step) {
    event.preventDefault();
    show(current + step);
  } else if (/^[1-9]$/.test(event.key)) {
    points[current].querySelectorAll("input")[event.key - 1]?.click();
  }
});

document.getElementById("save").addEventListener("click", () => {
  const lines = ["z,y,x,class", ...points.map((point) => `${point.dataset.at},${answerOf(point)}`)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([lines.join("\n") + "\n"], { type: "text/csv" }));
  link.download = "answers.csv";
  link.click();
});

show(points.findIndex((point) => !answerOf(point)));
