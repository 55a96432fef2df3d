// Ids and titles only ever go into text nodes and values, and never into markup.
const $ = (id) => document.getElementById(id);
const marks = new Map(); // From an item's id to its title, and whether it is liked.
const filters = new Map(); // From a column to its input.
let model, found = [], latestList = 0, latestSearch = 0;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("key").value) headers.Authorization = `Bearer ${$("key").value}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  // A long whole number would lose digits, so an id is read as it was written.
  const answer = JSON.parse(await response.text(), (name, value, context) =>
    name === "item" && typeof value === "number" ? (context?.source ?? String(value)) : value);
  if (response.status === 401) $("locked").hidden = false;
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function reporting(action) {
  return async () => {
    $("problem").hidden = true;
    try {
      await action();
    } catch (error) {
      Object.assign($("problem"), { textContent: error.message, hidden: false });
    }
  };
}

function row({ item, title }, ...details) {
  const button = (label, liked) => {
    const pressed = marks.get(item)?.liked === liked;
    const onclick = reporting(() => {
      if (pressed) marks.delete(item);
      else marks.set(item, { item, title, liked });
      showMarks();
      return showList();
    });
    return element("button", { onclick, ariaPressed: String(pressed) }, label);
  };
  const name = element("div", {}, element("span", {}, title || `Item ${item}`), ...details);
  return element("li", {}, name, button("Like", true), button(model.scale ? "Dislike" : "Hide", false));
}

function showMarks() {
  $("found").replaceChildren(...found.map((each) => row(each)));
  $("marked").replaceChildren(...[...marks.values()].map((each) => row(each)));
  $("marks").hidden = marks.size === 0;
}

async function search() {
  const turn = ++latestSearch;
  const { items } = await call("search", { text: $("search").value, n: 6 });
  if (turn !== latestSearch) return;
  found = items;
  showMarks();
  if (!items.length) $("found").append(element("li", {}, "No title has these words."));
}

async function showList() {
  const turn = ++latestList, all = [...marks.values()];
  // A log of clicks has no dislikes, so such an item is only kept off the list.
  const history = all.filter(({ liked }) => liked || model.scale)
    .map(({ item, liked }) => ({ item, rating: model.scale?.[liked ? 1 : 0] }));
  const person = { user: $("user").value.trim() || undefined, history };
  const where = Object.fromEntries([...filters].map(([name, { value }]) => [name, value.trim()]).filter(([, value]) => value));
  const { items } = await call("recommend", {
    ...person, where, exclude: all.map(({ item }) => item),
    diversity: Number($("diversity").value), predictions: model.predicts,
  });
  if (turn !== latestList) return;
  const fallback = items[0]?.source === "fallback:unknown_user";
  const stranger = person.user ? "The model knows nothing of this user" : "Nothing is liked yet";
  $("notice").textContent = !items.length ? "No item passes these filters."
    : fallback ? `${stranger}, so these are popular items.` : "";
  const notes = items.map(({ prediction }) =>
    element("small", {}, prediction === undefined ? "" : `Predicted rating ${prediction.toFixed(1)}. `));
  $("list").replaceChildren(...items.map((each, place) => row(each, notes[place])));
  for (const [place, { item }] of fallback ? [] : items.entries()) {
    const { parts } = await call("explain", { ...person, item });
    if (turn !== latestList) return;
    const own = parts.filter(({ part }) => part.startsWith("you "));
    const names = own.map(({ id, title }) => title || `item ${id}`).join("; ");
    if (own.length) notes[place].append(`Because ${own[0].part} ${names}.`);
  }
}

async function start() {
  model = await call("model");
  $("locked").hidden = true;
  $("about").textContent = `${model.method} on ${model.data}.`;
  for (const [name, values] of Object.entries(model.filters)) {
    if (filters.has(name)) continue;
    const options = element("datalist", { id: `values-${filters.size}` }, ...values.map((value) => element("option", { value })));
    const input = element("input", { placeholder: "Any", onchange: reporting(showList) });
    input.setAttribute("list", options.id);
    filters.set(name, input);
    $("diversity").parentNode.before(element("label", {}, name, input, options));
  }
  await Promise.all([search(), showList()]);
}

$("search").oninput = reporting(search);
$("user").onchange = $("diversity").onchange = reporting(showList);
$("locked").onsubmit = (event) => event.preventDefault();
$("key").onchange = reporting(start);
reporting(start)();
