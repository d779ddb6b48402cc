// Calling the server, with the key that it asks for.

import { byId } from "./dom.js";

const KEY = "packshot-key";
let asking = null; // requests that are refused together share one question

/** Resolves to a successful Response, or throws an Error with the server's message. */
export async function call(path, options = {}) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The server cannot be reached.");
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({ message: `HTTP status ${response.status}` }));
    if (response.status === 401 || (response.status === 403 && key)) {
      if (sessionStorage.getItem(KEY) !== key || (await askForKey(question(response.status, key)))) continue;
    }
    throw new Error(problem.message[0].toUpperCase() + problem.message.slice(1));
  }
}

export const json = async (path, options) => (await call(path, options)).json();

function question(status, key) {
  if (status === 403) return "This needs the write key";
  return key ? "That key is wrong" : "This server needs a key";
}

function askForKey(title) {
  asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    byId("key-title").textContent = title;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "use";
      if (given) sessionStorage.setItem(KEY, byId("key").value.trim());
      byId("key").value = "";
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}
