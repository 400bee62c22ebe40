// Sends the code that a link has in its fragment. Without this, the person enters the token.
"use strict";

const entrance = document.querySelector("form[data-entrance]");

function enter() {
  if (!entrance || location.hash.length < 2) return;
  entrance.elements.token.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  entrance.submit();
}

enter();
addEventListener("hashchange", enter);
