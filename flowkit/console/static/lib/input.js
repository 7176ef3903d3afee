// What keys and clicks do anywhere on the page.

// The first click may have put another button under the pointer: Start for Stop, or a dialog's Purge.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button") || event.target.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}

// Enter, held down, would open a dialog and then confirm it.
function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
}

function shortcut(event) {
  if (document.querySelector("dialog[open]") || event.target.matches("input, textarea, select")) return;
  // AltGr, which some keyboards need for "/", counts as Ctrl and Alt together.
  if (event.metaKey || event.ctrlKey !== event.altKey) return;
  if (event.key === "Escape") document.querySelector("[data-close]")?.click();
  const search = event.key === "/" && document.querySelector("[data-search]");
  if (search) {
    event.preventDefault();
    search.focus();
  }
}

export function watchInput() {
  addEventListener("click", ignoreSecondClick, { capture: true });
  addEventListener("keydown", ignoreHeldEnter, { capture: true });
  addEventListener("keydown", shortcut);
}
