// Sends a button's form without leaving the page. The question and the result are shown outside
// `#main`, where a refresh cannot change them. The server decides whether anything is done.

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const dialog = make("dialog", { id: "asking" });
const toast = make("div", { id: "toast", role: "status" });
dialog.setAttribute("aria-labelledby", "question-title");
document.body.append(dialog, toast);

/** The keys of the forms that wait for an answer. */
const sent = new Set();

function words(tone, text) {
  const result = make("div", { className: `result ${tone}` });
  result.append(make("div", { textContent: text }));
  return result;
}

function tell(result) {
  const close = make("button", { type: "button", textContent: "Close" });
  close.addEventListener("click", () => toast.replaceChildren());
  result.append(close);
  toast.replaceChildren(result);
}

function ask(question) {
  const back = make("button", { type: "button", textContent: "Go back" });
  back.addEventListener("click", () => dialog.close());
  question.querySelector(".choices").prepend(back);
  toast.replaceChildren();
  dialog.replaceChildren(question);
  dialog.showModal();
  // A key that is still held down must not answer yes.
  back.focus();
}

async function answerTo(form) {
  try {
    const body = new URLSearchParams(new FormData(form));
    const reply = await fetch(form.action, { method: "POST", body });
    const text = await reply.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    return page.querySelector("#question, #result") ?? words("bad", page.body.textContent);
  } catch {
    return words("bad", "offpeak web did not answer, so this may or may not have been done. " +
      "It is safe to press the same button again.");
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches(".action")) return;
  event.preventDefault();
  const key = form.dataset.key;
  if (sent.has(key)) return;
  sent.add(key);
  dialog.close();
  tell(words("busy", "Working…"));
  const answer = await answerTo(form);
  sent.delete(key);
  if (answer.id === "question") return ask(answer);
  tell(answer);
  document.dispatchEvent(new Event("live:ask"));
});

// The second click of a double click may land on a button that the first one put there.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".action button, #toast button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });
