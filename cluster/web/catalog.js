// The catalog view: pages of products, and the form that adds one.

import { json } from "./api.js";
import { byId, count, element, tell } from "./dom.js";
import { caption, card, picture, showStats } from "./product.js";

const PAGE_SIZE = 24;

let trail = [""]; // the `after` of every page up to the one shown
let next = null;

export async function showCatalog(wanted = trail) {
  try {
    const page = await json(`v1/products?${new URLSearchParams({ after: wanted.at(-1), limit: PAGE_SIZE })}`);
    [trail, next] = [wanted, page.next];
    byId("products").replaceChildren(...page.products.map(tile));
    byId("empty").hidden = page.products.length > 0;
    byId("page-number").textContent = `Page ${trail.length}`;
    byId("previous").disabled = trail.length === 1;
    byId("next").disabled = next === null;
    tell("error");
  } catch (error) {
    tell("error", error.message);
  }
}

function tile(product) {
  const ids = product.images.map((image) => image.image_id);
  return element("li", "", card(product, ids, picture(product.product_id, ids[0]), caption(product)));
}

function addField(name = "") {
  const input = (label, value) =>
    Object.assign(element("input", ""), { placeholder: label, ariaLabel: label, value });
  byId("fields").append(element("div", "field", input("Field", name), input("Value", "")));
}

function metadata() {
  const fields = [...byId("fields").children]
    .map(({ children: [name, value] }) => [name.value.trim(), value.value])
    .filter(([, value]) => value !== "");
  const names = new Set(fields.map(([name]) => name));
  if (names.has("") || names.size < fields.length) throw new Error("Give each value a field name of its own.");
  return Object.fromEntries(fields);
}

byId("previous").onclick = () => showCatalog(trail.slice(0, -1));
byId("next").onclick = () => showCatalog([...trail, next]);
byId("add-field").onclick = () => addField();

byId("open-add").onclick = () => {
  byId("add-form").reset();
  byId("fields").replaceChildren();
  addField("title");
  tell("add-error");
  tell("added");
  byId("add-dialog").showModal();
};

byId("add-form").onsubmit = async (event) => {
  event.preventDefault();
  byId("add-submit").disabled = true;
  try {
    const body = new FormData(event.target);
    body.set("product_id", body.get("product_id").trim());
    body.set("metadata", JSON.stringify(metadata()));
    const product = await json("v1/products", { method: "POST", body });
    byId("add-dialog").close();
    tell("added", `Saved ${product.product_id}, with ${count(product.images.length, "picture")}.`);
    await Promise.all([showCatalog(), showStats()]);
  } catch (error) {
    tell("add-error", error.message);
  } finally {
    byId("add-submit").disabled = false;
  }
};
