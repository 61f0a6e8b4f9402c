// A log follows its job until the reader scrolls back, and then it holds its place.

const following = (page = document) => page.querySelector(".log.follows");
const isBack = (log) => Boolean(log) && log.scrollHeight - log.scrollTop - log.clientHeight > 24;
const beginning = (log) => `${log?.dataset.key} ${log?.firstElementChild.dataset.key}`;
let wasBack = false;

// A refresh would remove a class from anything inside `#main`.
const offerTheEnd = () => document.body.classList.toggle("log-is-back", isBack(following()));

function toEnd() {
  following()?.scrollTo(0, following().scrollHeight);
  offerTheEnd();
}

document.addEventListener("live:before", ({ detail: page }) => {
  wasBack = isBack(following());
  // The server has moved on to a later part, which may lack the lines that are being read.
  if (wasBack && beginning(following(page)) !== beginning(following())) {
    page.getElementById("log")?.replaceWith(document.getElementById("log").cloneNode(true));
  }
});
document.addEventListener("live:after", () => (wasBack ? offerTheEnd() : toEnd()));
document.addEventListener("scroll", offerTheEnd, { capture: true, passive: true });
document.addEventListener("click", (event) => {
  if (!event.target.matches(".to-end")) return;
  following().focus({ preventScroll: true });
  toEnd();
  document.dispatchEvent(new Event("live:ask"));
});

const chosen = document.querySelector(".log .chosen");
chosen?.parentElement.scrollTo(0, chosen.offsetTop - chosen.parentElement.clientHeight / 3);
toEnd();
