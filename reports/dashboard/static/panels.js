// The parts of the page that only show what the kernel sent. A click on anything with `data-visit` opens that visit.

import { element, svgElement } from "./elements.js";

const BARS = { width: 200, height: 124, top: 14, bottom: 94 };

function visitLink(name) {
  return element("span", { class: "link", "data-visit": name }, name);
}

function eventItem({ time, reviewer, name, what }, withName) {
  const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const words = reviewer ? `${what} by ${reviewer}` : what;
  return element("li", {}, element("small", {}, when), " ", withName ? visitLink(name) : "", " ", words);
}

function barChart({ name, width, lefts, visits }) {
  const [least, most, tallest] = [lefts[0], lefts.at(-1) + width, Math.max(...visits)];
  const across = (value) => (BARS.width * (value - least)) / (most - least);
  const text = (x, y, anchor, words) => svgElement("text", { x, y, "text-anchor": anchor }, words);
  const bars = lefts.map((left, index) => {
    const height = ((BARS.bottom - BARS.top) * visits[index]) / tallest;
    const box = { x: across(left), y: BARS.bottom - height, width: across(least + width), height };
    const words = `${left.toLocaleString()} to ${(left + width).toLocaleString()}: ${visits[index]} visits`;
    return svgElement("rect", box, svgElement("title", {}, words));
  });
  return svgElement(
    "svg",
    { viewBox: `0 0 ${BARS.width} ${BARS.height}` },
    ...bars,
    svgElement("line", { x1: 0, x2: BARS.width, y1: BARS.bottom, y2: BARS.bottom }),
    text(0, BARS.top - 4, "start", `Tallest: ${tallest.toLocaleString()}`),
    text(0, BARS.bottom + 12, "start", least.toLocaleString()),
    text(BARS.width / 2, BARS.bottom + 12, "middle", ((least + most) / 2).toLocaleString()),
    text(BARS.width, BARS.bottom + 12, "end", most.toLocaleString()),
    text(BARS.width / 2, BARS.bottom + 26, "middle", name),
  );
}

export function showProgress(find, { text, share }) {
  find(".cohort-progress").textContent = text;
  find(".share-done").hidden = share === null;
  find(".share-done").value = share ?? 0;
}

export function showOverview(find, { tally = "", causes = [], failures = [], distributions = [] }) {
  find(".tally").textContent = tally;
  find(".distributions").replaceChildren(...distributions.map(barChart));
  const lines = causes.map(([visits, status, cause]) => `${visits.toLocaleString("en")} ${status}: ${cause}`);
  if (!lines.length) lines.push("No visit is flagged or failed.");
  find(".causes").replaceChildren(...lines.map((line) => element("li", {}, line)));
  find(".failures").replaceChildren(...failures.map(([name, why]) => element("li", {}, visitLink(name), " ", why)));
}

export function showHistory(find, events) {
  find(".history").replaceChildren(...events.map((event) => eventItem(event, true)));
}

// Rows that stay are changed in place, so that one is never replaced between a press and its release.
export function showWorklist(find, { rows, count, arrivals }) {
  const list = find(".worklist");
  const isSameList = rows.length === list.children.length && rows.every((row, n) => row.name === list.children[n].dataset.visit);
  if (!isSameList) {
    const item = ({ name }) => element("li", { role: "option", "data-visit": name }, element("span", {}, name), element("small"));
    list.replaceChildren(...rows.map(item));
  }
  rows.forEach(({ name, status, quality, decision, remark }, index) => {
    const item = list.children[index];
    const words = decision ? `${decision} ${remark}` : [status, remark || quality].filter(Boolean).join(" · ");
    if (item.lastChild.textContent === words) return;
    item.lastChild.textContent = words;
    item.title = `${name}: ${words}`;
    Object.assign(item.dataset, { status, decision });
  });
  find(".count").textContent = count;
  find(".relist").textContent = arrivals ? `List again: ${arrivals.toLocaleString("en")} new` : "List again";
}

export function markInWorklist(find, name, bringIntoView) {
  const list = find(".worklist");
  list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  const item = [...list.children].find((each) => each.dataset.visit === name);
  item?.setAttribute("aria-selected", true);
  const isOutOfView = item && (item.offsetTop < list.scrollTop || item.offsetTop + item.offsetHeight > list.scrollTop + list.clientHeight);
  // Not scrollIntoView, which would move the notebook too.
  if (bringIntoView && isOutOfView) list.scrollTop = item.offsetTop - list.clientHeight / 2;
}

function findingItem(finding, onClick) {
  const item = element("li", {}, finding.message ? `${finding.cause}: ${finding.message}` : finding.cause);
  item.classList.toggle("is-fault", finding.severity !== "note");
  if (finding.slice !== null || finding.frame !== null) {
    item.classList.add("has-place");
    item.onclick = () => onClick(finding);
  }
  return item;
}

function measurementRow({ name, value, acquired, interval }) {
  const completed = element("td", {}, element("small", {}, interval && `(${interval}) `), element("b", {}, value));
  return element("tr", {}, element("th", {}, name), completed, element("td", {}, acquired));
}

export function showFacts(find, screen, onFinding) {
  const { status = "", findings = [], ventricles = [], long_axis: longAxis = {}, notes = "", history = [] } = screen ?? {};
  find(".name").textContent = screen?.seen.name ?? "";
  find(".status").textContent = status;
  find(".findings").replaceChildren(...findings.map((finding) => findingItem(finding, onFinding)));
  find(".problem").textContent = screen ? screen.problem : "No visit is open. Choose one from the list, or press Next.";
  find(".ventricles").hidden = !ventricles.length;
  find(".ventricles tbody").replaceChildren(...ventricles.map(measurementRow));
  find(".long-axis").replaceChildren(...Object.entries(longAxis).map(([name, value]) => element("span", {}, `${name} `, element("b", {}, value))));
  find(".notes").textContent = notes;
  find(".own-history").replaceChildren(...history.map((event) => eventItem(event, false)));
}

export function showBullsEye(find, bullsEye) {
  const picture = find(".bulls-eye img");
  URL.revokeObjectURL(picture.src);
  find(".bulls-eye").hidden = !bullsEye;
  if (!bullsEye) return;
  picture.src = URL.createObjectURL(new Blob([bullsEye.png], { type: "image/png" }));
  find(".measure").value = bullsEye.measure;
}
