// Sends a form only if it would arrive. Otherwise the page stays as it is, with its texts, ticks and
// chosen files, while the person signs in again in another tab.
"use strict";

const SIGNED_OUT = "Nothing was sent, as you are no longer signed in.";
const NO_ANSWER = "Nothing was sent, as the server does not answer.";
let isAsking = false;
let cleared = null; // the form that is being sent, after the server has answered

async function askServer() {
  // oauth2-proxy starts no sign-in for a request that asks for JSON.
  const options = { headers: { accept: "application/json" }, redirect: "manual" };
  const answer = await fetch("/form-key", options).catch(() => null);
  if (!answer || answer.status >= 500) return { trouble: NO_ANSWER };
  const { key } = (answer.ok && (await answer.json().catch(() => null))) || {};
  return key ? { key } : { trouble: SIGNED_OUT };
}

function tell(trouble) {
  document.querySelector(".unsent")?.remove();
  if (!trouble) return;
  const notice = Object.assign(document.createElement("p"), { className: "notice warning unsent" });
  notice.setAttribute("role", "alert");
  notice.append(`${trouble} All that you entered is still here. `);
  if (trouble === SIGNED_OUT) {
    const link = { href: "/", target: "_blank", textContent: "Sign in in a new tab" };
    notice.append(Object.assign(document.createElement("a"), link), ", and then try again here.");
  } else {
    notice.append("Try again in a moment.");
  }
  document.querySelector("main").prepend(notice);
}

async function send(event) {
  const { target: sent, submitter } = event;
  if (sent === cleared || sent.matches(".person") || submitter?.formMethod === "dialog") return;
  event.preventDefault();
  event.stopPropagation(); // the editor must not take its text for sent
  if (isAsking) return;
  isAsking = true;
  const { key, trouble } = await askServer();
  isAsking = false;
  tell(trouble);
  if (trouble) return;
  // A restart with a new token has changed it.
  for (const field of sent.querySelectorAll("input[name=key]")) field.value = key;
  cleared = sent;
  sent.requestSubmit(submitter);
  cleared = null;
}

addEventListener("submit", send, { capture: true });
// The sign-in has expired between the question and the form, and the way to the provider is barred.
addEventListener("securitypolicyviolation", (event) => {
  if (event.effectiveDirective !== "form-action") return;
  tell(SIGNED_OUT);
  leaveIfSignedOut(); // that form may have been the one to sign out
});

// Signing out drops the drafts and the ticks. A browser may also keep whole pages for its Back button,
// so each page that is older than the sign-out empties itself.
const shownAt = Date.now();
function leaveIfSignedOut() {
  if (!(localStorage.getItem("signed out") > shownAt)) return;
  sessionStorage.clear();
  document.body.replaceChildren();
  location.reload();
}
addEventListener("pageshow", leaveIfSignedOut);
// Another tab has signed out. The proxy may not know yet, so a reload could show this page again. An
// editor stays, as its person may have forgotten that it has an unsaved text.
addEventListener("storage", ({ key }) => {
  if (key !== "signed out" || document.querySelector("form.editor")) return;
  sessionStorage.clear();
  document.title = "kbfs";
  const link = { href: "/", textContent: "You have signed out. Sign in again" };
  document.querySelector("main").replaceChildren(Object.assign(document.createElement("a"), link));
  for (const bar of document.querySelectorAll(".top, .basebar")) bar.remove();
});
document.querySelector("form.person").addEventListener("submit", () => {
  sessionStorage.clear();
  localStorage.clear();
  localStorage.setItem("signed out", Date.now());
});
