// A page that waits for something says after how many seconds to look again.
let waited = 0;
setInterval(async () => {
  const seconds = document.querySelector("[data-reload]")?.dataset.reload;
  waited = seconds && !document.hidden ? waited + 1 : 0;
  if (!waited || waited % seconds) return;
  // Reloading while the service is down would leave the browser's own error page.
  const isUp = await fetch("/healthz").then((response) => response.ok, () => false);
  if (isUp && document.querySelector("[data-reload]")) location.reload();
}, 1000);

// The browser may bring back a page from memory, with what was true then.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelector("textarea")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
});

document.querySelector("#unsent")?.toggleAttribute("hidden", !sessionStorage.getItem("branchwise.unsent"));
