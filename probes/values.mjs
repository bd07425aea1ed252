// Values, as raw bytes followed by a JSON index. It runs under Node and in a page.

const TYPES = [
  [1, "float32", Float32Array], [2, "uint8", Uint8Array], [3, "int8", Int8Array],
  [4, "uint16", Uint16Array], [5, "int16", Int16Array], [6, "int32", Int32Array],
  [7, "int64", BigInt64Array], [9, "bool", Uint8Array], [10, "float16", Uint16Array],
  [11, "float64", Float64Array], [12, "uint32", Uint32Array], [13, "uint64", BigUint64Array],
  [21, "uint4", Uint8Array], [22, "int4", Int8Array],
];

function tensorOf(ort, entry, data) {
  if (entry.strings) return new ort.Tensor("string", entry.strings, entry.shape);
  const [, name, Elements] = TYPES.find(([number]) => number === entry.type) ?? [];
  if (!name) throw new TypeError("the JavaScript API cannot pass an input of this type");
  const { buffer } = new Uint8Array(data.subarray(entry.offset, entry.offset + entry.size));
  try {
    return new ort.Tensor(name, new Elements(buffer), entry.shape);
  } catch (error) {
    // Some releases insist on Float16Array wherever it exists.
    if (name !== "float16" || !globalThis.Float16Array) throw error;
    return new ort.Tensor(name, new Float16Array(buffer), entry.shape);
  }
}

export function decode(ort, data) {
  const end = data.length - 8;
  const size = Number(new DataView(data.buffer, data.byteOffset).getBigUint64(end, true));
  const index = JSON.parse(new TextDecoder().decode(data.subarray(end - size, end)));
  const given = Object.entries(index).filter(([, entry]) => entry !== null);
  return Object.fromEntries(given.map(([name, entry]) => [name, tensorOf(ort, entry, data)]));
}

// Returns the pieces of the file.
export function encode(tensors) {
  const pieces = [];
  let offset = 0;
  function entryOf(tensor) {
    if (tensor.type === "string") return { strings: [...tensor.data], shape: tensor.dims };
    const [type] = TYPES.find(([, name]) => name === tensor.type) ?? [];
    if (!type) return { unfetched: "the JavaScript API cannot return it" };
    const { buffer, byteOffset, byteLength: size } = tensor.data;
    pieces.push(new Uint8Array(buffer, byteOffset, size));
    offset += size;
    return { type, shape: tensor.dims, offset: offset - size, size };
  }
  const index = Object.entries(tensors).map(([name, tensor]) => [name, entryOf(tensor)]);
  const text = new TextEncoder().encode(JSON.stringify(Object.fromEntries(index)));
  const length = new Uint8Array(8);
  new DataView(length.buffer).setBigUint64(0, BigInt(text.length), true);
  return [...pieces, text, length];
}
