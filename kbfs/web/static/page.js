// The page works without this. It only keeps an editor's text safe, and adds Ctrl+S.
"use strict";

const saved = document.querySelector("[data-saved]")?.dataset.saved;
if (saved) sessionStorage.removeItem(saved);

const form = document.querySelector("form.editor");
if (form) {
  const { text, id, version } = form.elements;
  const place = form.getAttribute("action");
  let isUnsaved = "unsaved" in form.dataset;

  // A draft comes back with the version that it was made from, so its save is checked as before.
  const draft = JSON.parse(sessionStorage.getItem(place));
  if (draft && !isUnsaved && draft.text !== text.value && draft.id === id?.value) {
    text.value = draft.text;
    version.value = draft.version;
    isUnsaved = true;
    const notice = document.createElement("p");
    notice.className = "notice warning";
    notice.textContent = "This is the text that you had not saved. Cancel drops it.";
    form.before(notice);
  }

  text.addEventListener("input", () => {
    isUnsaved = true;
    try {
      sessionStorage.setItem(
        place,
        JSON.stringify({ text: text.value, id: id?.value, version: version.value }),
      );
    } catch {
      sessionStorage.removeItem(place); // too long to keep, and an older draft would mislead
    }
  });
  form.addEventListener("submit", () => (isUnsaved = false));
  form.querySelector("[data-cancel]").addEventListener("click", (event) => {
    if (isUnsaved && !confirm("Leave without saving?")) return event.preventDefault();
    isUnsaved = false;
    sessionStorage.removeItem(place);
  });
  addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
  addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && event.key === "s") {
      event.preventDefault();
      form.querySelector("button.primary")?.click();
    }
  });
}
