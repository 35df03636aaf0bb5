"use strict";
// A button with data-copy puts that text on the clipboard. navigator.clipboard would not do: a node's page is
// often plain HTTP. The outcome is shown through the style sheet, so that a refresh of the page leaves it alone.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-copy]");
  if (!button) return;
  const fill = (copy) => {
    copy.clipboardData.setData("text/plain", button.dataset.copy);
    copy.preventDefault();
  };
  document.addEventListener("copy", fill);
  button.dataset.outcome = document.execCommand("copy") ? "copied" : "refused";
  document.removeEventListener("copy", fill);
  setTimeout(() => delete button.dataset.outcome, 3000);
});
