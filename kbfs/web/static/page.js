// The page works without this. It only keeps an editor's text safe, and adds Ctrl+S.
"use strict";

const saved = document.querySelector("[data-saved]")?.dataset.saved;
if (saved) sessionStorage.removeItem(saved);

const form = document.querySelector("form.editor");
if (form) {
  const place = form.elements.draft.value;
  // A hidden field is never changed here. It names the version that the served text came from,
  // and a browser may put older typing back into the page at any time.
  const fields = [form.elements.text, form.elements.name].filter(Boolean);
  const { answers } = form.dataset; // the editor whose save led here, and whose text this one has
  let isUnsaved = answers !== undefined;
  let isSending = false;
  if (answers && answers !== place) sessionStorage.removeItem(answers);

  const draft = JSON.parse(sessionStorage.getItem(place));
  if (draft && fields.some((field) => draft[field.name] !== field.defaultValue)) {
    for (const field of fields) field.value = draft[field.name];
    isUnsaved = true;
    const notice = document.createElement("p");
    notice.className = "notice warning";
    notice.textContent = "This is the text that you had not saved. Cancel drops it.";
    form.before(notice);
  }

  form.addEventListener("input", () => {
    isUnsaved = true;
    const typed = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    try {
      sessionStorage.setItem(place, JSON.stringify(typed));
    } catch {
      sessionStorage.removeItem(place); // too long to keep, and an older draft would mislead
    }
  });
  form.addEventListener("submit", () => {
    isSending = true;
  });
  form.querySelector("[data-cancel]").addEventListener("click", (event) => {
    if (isUnsaved && !confirm("Leave without saving?")) return event.preventDefault();
    isUnsaved = false;
    sessionStorage.removeItem(place);
  });
  addEventListener("beforeunload", (event) => {
    if (isUnsaved && !isSending) event.preventDefault();
    isSending = false; // if the page stays after all, its text is still not saved
  });
  addEventListener("keydown", (event) => {
    if ((event.ctrlKey || event.metaKey) && event.key === "s") {
      event.preventDefault();
      form.querySelector("[data-saves]")?.click();
    }
  });
}
