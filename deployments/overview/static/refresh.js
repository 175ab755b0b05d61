// Swaps the page for a fresh one, and says so when that fails. The reader keeps their place.
const SECONDS = 10;

async function refresh() {
  if (document.hidden || String(getSelection())) return;
  const stale = document.getElementById("stale");
  try {
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { signal: AbortSignal.timeout(SECONDS * 1000) });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    const page = fresh.getElementById("page");
    if (page) document.getElementById("page").replaceWith(page);
    stale.hidden = Boolean(page);
  } catch {
    stale.hidden = false;
  }
}

setInterval(refresh, SECONDS * 1000);
document.addEventListener("visibilitychange", refresh);
