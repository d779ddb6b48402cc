// Switching views, and photos that are dropped or pasted anywhere on the page.

import { showCatalog } from "./catalog.js";
import { byId, tell } from "./dom.js";
import { showStats } from "./product.js";
import { search } from "./search.js";

function showView() {
  const view = location.hash === "#catalog" ? "catalog" : "search";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    link.ariaCurrent = name === view ? "page" : null;
    byId(`${name}-view`).hidden = name !== view;
  }
  if (view === "catalog") showCatalog();
}

const inDialog = () => document.querySelector("dialog[open]") !== null;

function receive(event, { files }) {
  document.body.classList.remove("dragging");
  if (inDialog()) return;
  event.preventDefault();
  location.hash = "search";
  if (files.length) search(files[0]);
  else tell("error", "That is text or a link. Drop or paste the picture itself.");
}

addEventListener("hashchange", showView);
addEventListener("paste", (event) => receive(event, event.clipboardData));
addEventListener("drop", (event) => receive(event, event.dataTransfer));
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("dragover", (event) => {
  if (inDialog()) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
for (const button of document.querySelectorAll("[data-closes]")) {
  button.onclick = () => button.closest("dialog").close();
}

showView();
showStats().catch((error) => tell("error", error.message));
