// Keys, for the elements that have a `data-key`. Every page also works without this script.

const TYPING = "textarea, select, input:not([type=checkbox], [type=radio])";

function press(elements) {
  const [first] = elements;
  if (first.matches(TYPING)) first.focus();
  else if (first.matches("summary")) {
    // The first veil is the post's own. With no post, as in a list, the key lifts them all.
    const own = elements.filter((summary) => summary.closest(".post"));
    const open = !first.parentElement.open;
    for (const summary of own.length ? own : elements) summary.parentElement.open = open;
  } else first.click();
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.isComposing || document.querySelector("dialog[open]")) return;
  if (target.matches(TYPING)) {
    if (key === "Escape") document.querySelector("main").focus({ preventScroll: true });
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) document.getElementById(target.dataset.submits)?.click();
    return;
  }
  // A key that is held down must not decide the cases that follow.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!("shortcuts" in document.documentElement.dataset)) return;
  const elements = [...document.querySelectorAll("[data-key]")].filter((element) => element.dataset.key === key);
  if (elements.length) {
    event.preventDefault();
    press(elements);
  }
});

document.addEventListener("click", ({ target }) => {
  document.getElementById(target.closest("[data-opens]")?.dataset.opens)?.showModal();
  if (target.closest("[data-back]")) history.back();
});

// While one answer is on its way, a second key must not send another.
let sent = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sent < 5000) event.preventDefault();
  else sent = event.timeStamp;
});
window.addEventListener("pageshow", () => (sent = -Infinity));

// Most cases have their deciding words before they are opened. The others get them here, once a worker has answered.
async function awaitMarks(text) {
  for (const seconds of [0.5, 1, 2, 4, 8]) {
    await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
    const answer = await fetch(location.pathname, { redirect: "manual" });
    if (!answer.ok) return; // the case was decided meanwhile, or the session has ended
    const now = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector(".post .whole");
    if (now && !("unmarked" in now.dataset)) return text.replaceChildren(...now.childNodes);
  }
}
for (const text of document.querySelectorAll("[data-unmarked]")) awaitMarks(text).catch(() => {});
