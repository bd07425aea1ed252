// Relabelling a model's header on protobuf's wire format, as probe.py does.

function readVarint(data, at) {
  for (let value = 0, scale = 1; at < data.length; scale *= 128) {
    value += (data[at] & 0x7f) * scale;
    if (data[at++] < 0x80) return [value, at];
  }
  throw new Error("not an ONNX model: a number in it is cut short");
}

const varint = (n) => (n < 0x80 ? [n] : [(n & 0x7f) | 0x80, ...varint(Math.floor(n / 128))]);

function* fields(data) {
  for (let at = 0; at < data.length; ) {
    let [tag, start] = readVarint(data, at);
    let size = { 1: 8, 5: 4 }[tag & 7];
    if ((tag & 7) === 0) size = readVarint(data, start)[1] - start;
    if ((tag & 7) === 2) [size, start] = readVarint(data, start);
    if (size === undefined) throw new Error("not an ONNX model: unknown protobuf wire type");
    yield { tag, payload: data.subarray(start, start + size), whole: data.subarray(at, start + size) };
    at = start + size;
  }
}

export function stamp(model, opset, irVersion) {
  const opsetImport = (kept) => {
    const body = Buffer.concat([...kept, Buffer.from([0x10, ...varint(opset)])]);
    return Buffer.concat([Buffer.from([0x42, ...varint(body.length)]), body]);
  };
  const pieces = [Buffer.from([0x08, ...varint(irVersion)])];
  let imported = false;
  for (const { tag, payload, whole } of fields(model)) {
    const entry = tag === 0x42 ? [...fields(payload)] : null;
    const domain = entry?.filter((field) => field.tag === 0x0a).pop()?.payload.toString() ?? "";
    if (entry && ["", "ai.onnx"].includes(domain)) {
      pieces.push(opsetImport(entry.filter((f) => f.tag !== 0x10).map((f) => f.whole)));
      imported = true;
    } else if (tag !== 0x08) pieces.push(whole);
  }
  return Buffer.concat(imported ? pieces : [...pieces, opsetImport([Buffer.from([0x0a, 0])])]);
}
