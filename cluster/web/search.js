// The search view: a photo with outlines, the candidates, and the time by stage.

import { call, json } from "./api.js";
import { byId, count, element, showBlob, tell } from "./dom.js";
import { caption, card, picture } from "./product.js";

const COLOURS = 6; // .colour-0 to .colour-5 in style.css
const VERDICTS = {
  match: ["Match", ""],
  ambiguous: ["Ambiguous", "Several products look almost the same."],
  no_match: ["No match", "No product was recognised."],
};

let photo = null;
let running = null;

export async function search(file) {
  photo = file;
  running?.abort();
  const { signal } = (running = new AbortController());
  tell("error");
  for (const id of ["outlines", "tags", "timings"]) byId(id).replaceChildren();
  byId("answer").replaceChildren(element("p", "quiet", "Searching…"));
  try {
    const request = { method: "POST", body: file, signal };
    const [result, size] = await Promise.all([
      json(`v1/search?all_objects=${byId("all-objects").checked}`, request),
      showPhoto(request),
    ]);
    if (!signal.aborted) showResult(result, size);
  } catch (error) {
    if (signal.aborted) return; // a newer photo has taken over
    running.abort();
    showStage(false);
    byId("answer").replaceChildren();
    tell("error", error.message);
  }
}

/** Resolves to the width and height in which the search gives its coordinates. */
async function showPhoto(request) {
  const image = new Image();
  const size = (await showJpeg(image, request.body)) ?? (await showPreview(image, request));
  request.signal.throwIfAborted();
  byId("photo").replaceWith(Object.assign(image, { id: "photo", alt: "Your photo" }));
  byId("frame").style.setProperty("--aspect", size[0] / size[1]);
  showStage(true);
  return size;
}

/** Every browser turns a JPEG upright as the server does. They differ on other formats, or lack them. */
async function showJpeg(image, file) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  if (first !== 0xff || second !== 0xd8) return null;
  return showBlob(image, file).then(
    () => [image.naturalWidth, image.naturalHeight],
    () => null,
  );
}

async function showPreview(image, request) {
  const response = await call("v1/preview", request);
  await showBlob(image, await response.blob());
  return response.headers.get("X-Photo-Size").split("x").map(Number);
}

function showStage(shown) {
  byId("stage").hidden = !shown;
  byId("invitation").hidden = shown;
}

function showResult(result, size) {
  const { status, objects, candidates } = result;
  const found = objects.length ? objects : candidates.slice(0, status === "no_match" ? 0 : 1);
  const others = candidates.filter((each) => !found.some((one) => one.product_id === each.product_id));
  const [title, remark] = objects.length ? [count(objects.length, "object"), ""] : VERDICTS[status];
  byId("outlines").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  found.forEach((each, number) => each.outline && drawOutline(each.outline, number, size));
  byId("answer").replaceChildren(
    element("h2", `verdict ${objects.length ? "match" : status}`, title),
    element("p", "quiet", remark),
    element("ol", "found", ...found.map(row)),
    element("h3", "quiet", others.length ? `${found.length ? "Other" : "Nearest"} candidates` : ""),
    element("ol", "others", ...others.map((each) => row(each, null))),
  );
  showTimings(result.timings_ms);
}

function drawOutline(corners, number, [width, height]) {
  const outline = document.createElementNS(byId("outlines").namespaceURI, "polygon");
  outline.setAttribute("points", corners.join(" "));
  outline.classList.add(colour(number));
  byId("outlines").append(outline);
  const inside = (share) => `${Math.min(96, Math.max(4, 100 * share))}%`;
  const label = tag(number);
  label.style.left = inside(corners[0][0] / width);
  label.style.top = inside(corners[0][1] / height);
  byId("tags").append(label);
}

/** `number` is that of the candidate's outline, or null. */
function row(candidate, number) {
  const { product_id, image_id, confidence } = candidate;
  const bar = Object.assign(element("progress", ""), { value: confidence, ariaLabel: "Confidence" });
  const percent = element("span", "quiet", `${(100 * confidence).toFixed(1)}%`);
  const about = element("span", "about", caption(candidate), element("span", "confidence", bar, percent));
  const label = number === null ? null : tag(number);
  return element("li", "", card(candidate, [image_id], picture(product_id, image_id), about, label));
}

function showTimings({ total, ...stages }) {
  const bar = element("div", "stages");
  const legend = element("ul", "legend quiet");
  Object.entries(stages).forEach(([stage, spent], number) => {
    const part = element("span", colour(number));
    part.style.flexGrow = spent;
    bar.append(part);
    legend.append(element("li", colour(number), `${stage.replaceAll("_", " ")} ${spent.toFixed(1)}`));
  });
  byId("timings").replaceChildren(element("strong", "", `${total.toFixed(0)} ms`), bar, legend);
}

const colour = (number) => `colour-${number % COLOURS}`;
const tag = (number) => element("span", `tag ${colour(number)}`, String(number + 1));

for (const input of [byId("choose"), byId("camera")]) {
  input.onchange = () => {
    if (input.files.length) search(input.files[0]);
    input.value = ""; // so that the same file can be chosen again
  };
}
byId("all-objects").onchange = () => photo && search(photo);
