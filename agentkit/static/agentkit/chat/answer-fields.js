// The fields for an answer, from the JSON Schema of what a Wait expects.
// A field is { node, read }. `read()` gives its value, or undefined if it was left empty.
import { element } from "./dom.js";
import { newKey } from "./keys.js";
import { readable } from "./words.js";

const DEEPEST = 4; // a schema may refer to itself
const MOST_RADIO_BUTTONS = 6;
const INPUT_TYPES = { date: "date", "date-time": "datetime-local", time: "time", email: "email", uri: "url" };

export function answerField(expects, words) {
  const root = expects ?? { type: "string" };
  const field = fieldFor(root, { root, words, label: words.say("labels.answer"), isRequired: true, depth: 0 });
  return { node: field.node, read: () => field.read() ?? null };
}

function fieldFor(given, place) {
  const schema = simplified(given, place.root);
  const isRequired = place.isRequired && !schema.isNullable;
  const label = isRequired ? place.label : place.words.say("labels.optional", { label: place.label });
  const field = builderFor(schema, place)(schema, { ...place, label, isRequired });
  // A value that must be given, and may be null, is null when it is left empty.
  return place.isRequired && schema.isNullable ? { ...field, read: () => field.read() ?? null } : field;
}

function builderFor(schema, { root, depth, words }) {
  if (choicesOf(schema, words)) return oneOf;
  if (schema.properties && depth < DEEPEST) return group;
  if (schema.type === "array" && schema.items) {
    const item = simplified(schema.items, root);
    if (item.enum) return severalOf;
    if (["string", "integer", "number"].includes(item.type)) return lines;
  }
  return schema.type === "array" || schema.type === "object" ? json : single;
}

/** Follows a reference. A union becomes all its choices if it has only those, and otherwise its first alternative. */
function simplified(schema, root) {
  const { $ref, anyOf, oneOf: alternatives = anyOf, ...rest } = schema;
  // A class's own description is its docstring, which is for programmers.
  if ($ref) return simplified({ ...root.$defs?.[$ref.split("/").pop()], description: undefined, ...rest }, root);
  if (!alternatives) return "const" in rest ? { ...rest, enum: [rest.const] } : rest;
  const others = alternatives.filter(({ type }) => type !== "null").map((each) => simplified(each, root));
  const merged = others.every((each) => each.enum) ? { enum: others.flatMap((each) => each.enum) } : others[0];
  return { ...merged, ...rest, isNullable: others.length < alternatives.length };
}

function choicesOf(schema, words) {
  if (schema.enum) return schema.enum.filter((value) => value !== null).map((value) => [value, String(value)]);
  return (
    schema.type === "boolean" && [true, false].map((value) => [value, words.say(value ? "actions.yes" : "actions.no")])
  );
}

function group(schema, place) {
  const fields = Object.entries(schema.properties).map(([name, property]) => {
    const isRequired = place.isRequired && (schema.required ?? []).includes(name);
    return [
      name,
      fieldFor(property, { ...place, label: property.title ?? readable(name), isRequired, depth: place.depth + 1 }),
    ];
  });
  return {
    node: fieldset({}, place, ...fields.map(([, field]) => field.node)),
    read() {
      const given = fields.map(([name, field]) => [name, field.read()]).filter(([, value]) => value !== undefined);
      return given.length || place.isRequired ? Object.fromEntries(given) : undefined;
    },
  };
}

function oneOf(schema, place) {
  const choices = choicesOf(schema, place.words);
  if (choices.length > MOST_RADIO_BUTTONS) {
    const options = choices.map(([value, text]) => element("option", { selected: value === schema.default }, text));
    const select = element("select", { required: place.isRequired }, element("option", { value: "" }), ...options);
    return { node: labelled(schema, place, select), read: () => choices[select.selectedIndex - 1]?.[0] };
  }
  const attributes = { type: "radio", name: newKey(), required: place.isRequired };
  const inputs = choices.map(([value]) => element("input", { ...attributes, checked: value === schema.default }));
  const node = fieldset(schema, place, ...inputs.map((input, index) => choice(input, choices[index][1])));
  return { node, read: () => choices[inputs.findIndex((input) => input.checked)]?.[0] };
}

function severalOf(schema, place) {
  const values = simplified(schema.items, place.root).enum;
  const inputs = values.map((value) =>
    element("input", { type: "checkbox", checked: schema.default?.includes(value) }),
  );
  const node = fieldset(schema, place, ...inputs.map((input, index) => choice(input, String(values[index]))));
  function read() {
    const chosen = values.filter((value, index) => inputs[index].checked);
    return chosen.length || place.isRequired || schema.default ? chosen : undefined;
  }
  return { node, read };
}

function lines(schema, place) {
  const isText = simplified(schema.items, place.root).type === "string";
  const area = element("textarea", {
    rows: 3,
    required: place.isRequired,
    placeholder: place.words.say("labels.one_a_line"),
  });
  const read = () =>
    area.value
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  return {
    node: labelled(schema, place, area),
    read: () => (area.value ? read().map(isText ? String : Number) : undefined),
  };
}

function single(schema, place) {
  const isNumber = schema.type === "integer" || schema.type === "number";
  const input = element("input", {
    type: isNumber ? "number" : (INPUT_TYPES[schema.format] ?? "text"),
    step: schema.type === "number" && "any",
    min: schema.minimum,
    max: schema.maximum,
    minlength: schema.minLength,
    maxlength: schema.maxLength,
    value: schema.default,
    required: place.isRequired,
    dir: "auto",
  });
  function read() {
    if (input.value === "") return undefined;
    if (schema.format === "date-time") return new Date(input.value).toISOString();
    return isNumber ? input.valueAsNumber : input.value;
  }
  return { node: labelled(schema, place, input), read };
}

/** For what no form can hold. Text that isn't JSON is sent as it is, for the server to refuse. */
function json(schema, place) {
  const area = element("textarea", { rows: 3, required: place.isRequired, placeholder: "JSON" });
  function read() {
    try {
      return JSON.parse(area.value);
    } catch {
      return area.value || undefined;
    }
  }
  return { node: labelled(schema, place, area), read };
}

// At the top, the question itself says what is wanted, so only a screen reader is given the label.
const labelClass = ({ depth }) => (depth ? "label" : "unseen");
const hint = ({ description }) => description && element("span", { class: "hint" }, description);
const choice = (input, text) => element("label", { class: "choice" }, input, text);

function labelled(schema, place, control) {
  return element(
    "label",
    { class: "field" },
    element("span", { class: labelClass(place) }, place.label),
    hint(schema),
    control,
  );
}

function fieldset(schema, place, ...children) {
  return element(
    "fieldset",
    {},
    element("legend", { class: labelClass(place) }, place.label),
    hint(schema),
    ...children,
  );
}
