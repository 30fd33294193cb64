// Keys and search for the review page. Labels reach the page as text only.
const search = document.querySelector("#search");
const matches = document.querySelector("#matches");
let searching = Promise.resolve();
let sent = false;

// A second press, before the next item shows, must not label anything.
document.addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
});
window.addEventListener("pageshow", () => (sent = false));

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target === search) return steer(event);
  if (event.repeat) return;
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
  const buttons = [...document.querySelectorAll("[data-key]")];
  buttons.find((button) => button.dataset.key === event.key.toLowerCase())?.click();
});

search?.addEventListener("input", () => (searching = showMatches(search.value)));

if (document.querySelector("#empty")) setTimeout(() => location.reload(), 5000);

async function showMatches(words) {
  const url = `${search.dataset.source}?q=${encodeURIComponent(words)}`;
  const options = words.trim() ? await (await fetch(url)).json() : [];
  if (words !== search.value) return;
  matches.replaceChildren(...options.map(toButton));
  if (words.trim() && !options.length) matches.textContent = "No label matches.";
  pick(matches.firstElementChild);
}

function toButton(option) {
  const element = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const text = element("span");
  const details = [option.above, option.about].filter(Boolean).join(" · ");
  text.append(element("b", { textContent: option.name }), element("small", { textContent: details }));
  const button = element("button", { name: "label", value: option.value });
  button.append(text);
  return button;
}

function steer(event) {
  const picked = () => matches.querySelector(".picked");
  const actions = {
    ArrowDown: () => pick(picked()?.nextElementSibling),
    ArrowUp: () => pick(picked()?.previousElementSibling),
    Enter: () => searching.then(() => picked()?.click()),
    Escape: () => search.blur(),
  };
  if (event.key in actions) {
    event.preventDefault();
    actions[event.key]();
  }
}

function pick(button) {
  if (!button) return;
  matches.querySelector(".picked")?.classList.remove("picked");
  button.classList.add("picked");
  button.scrollIntoView({ block: "nearest" });
}
