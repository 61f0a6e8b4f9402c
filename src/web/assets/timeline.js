// Arrow keys move about the timeline, and the mark under the pointer or the focus says what it is.

const tip = document.getElementById("tip");

function explain(event) {
  const mark = event.target.closest?.(".mark, .gap");
  tip.hidden = !mark;
  if (!mark) return;
  tip.textContent = mark.getAttribute("aria-label");
  const box = mark.getBoundingClientRect();
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const centre = event.clientX ?? box.left + box.width / 2;
  tip.style.left = `${Math.max(8, Math.min(centre - tip.offsetWidth / 2, room))}px`;
  tip.style.top = `${box.bottom + scrollY + 8}px`;
}

function neighbour(from, key) {
  const lane = from.closest("#lanes > .lane");
  if (!lane) return null;
  // The counts are drawn after the marks.
  const stops = [...lane.querySelectorAll("a:not(.tally a)"), ...lane.querySelectorAll(".tally a")];
  const index = stops.indexOf(from);
  return {
    ArrowLeft: stops[index - 1],
    ArrowRight: stops[index + 1],
    Home: stops[0],
    End: stops.at(-1),
    ArrowUp: lane.previousElementSibling?.querySelector("a"),
    ArrowDown: lane.nextElementSibling?.querySelector("a"),
  }[key];
}

document.addEventListener("pointerover", explain);
document.addEventListener("focusin", explain);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") tip.hidden = true;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const next = neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
});
