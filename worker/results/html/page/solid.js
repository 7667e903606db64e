// The lungs as glass and the nodules as solids. Drawn only when the view changes.
const scene = JSON.parse(document.getElementById("scene").textContent);
const frame = document.getElementById("solid");
const canvas = frame.querySelector("canvas");
const gl = canvas.getContext("webgl2", { alpha: false });

const VERTEX = `#version 300 es
uniform mat3 view; uniform float reach;
layout(location = 0) in vec3 position; layout(location = 1) in vec3 normal; out vec3 facing;
void main() {
  facing = view * normal;
  gl_Position = vec4(view * position / reach * vec3(1, 1, -0.5), 1);
}`;
const FRAGMENT = `#version 300 es
precision mediump float; uniform vec3 colour; uniform bool glass; in vec3 facing; out vec4 pixel;
void main() {
  vec3 n = normalize(facing);
  float lit = max(dot(n, normalize(vec3(-0.4, 0.5, 0.75))), 0.0);
  pixel = glass ? vec4(colour, 0.03 + 0.09 * lit + 0.3 * pow(1.0 - abs(n.z), 2.5))
                : vec4(colour * (0.35 + 0.65 * lit) + 0.25 * pow(lit, 24.0), 1);
}`;

function compile() {
  const program = gl.createProgram();
  for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
    const shader = gl.createShader(type);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  return (name) => gl.getUniformLocation(program, name);
}

function upload(mesh, glass) {
  const fill = (target, text) => {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    gl.bindBuffer(target, gl.createBuffer());
    gl.bufferData(target, bytes, gl.STATIC_DRAW);
    return bytes.length;
  };
  const arrays = gl.createVertexArray();
  gl.bindVertexArray(arrays);
  [[mesh.positions, gl.SHORT], [mesh.normals, gl.BYTE]].forEach(([text, type], index) => {
    fill(gl.ARRAY_BUFFER, text);
    gl.enableVertexAttribArray(index);
    gl.vertexAttribPointer(index, 3, type, false, 0, 0);
  });
  return { arrays, glass, colour: mesh.colour, count: fill(gl.ELEMENT_ARRAY_BUFFER, mesh.faces) / 4 };
}

function label(tag, text, attributes = {}) {
  return frame.appendChild(Object.assign(document.createElement(tag), { textContent: text }, attributes));
}

function start() {
  const uniform = compile();
  const bodies = [...scene.nodules.map((m) => upload(m, false)), ...scene.shells.map((m) => upload(m, true))];
  const reach = 1.3 * Math.max(...scene.half_size);
  const directions = { R: [-1, 0, 0], L: [1, 0, 0], A: [0, -1, 0], P: [0, 1, 0], H: [0, 0, 1] };
  const letters = Object.entries(directions).map(([text, direction]) => [label("b", text), direction]);
  const badges = scene.nodules.map((nodule) => {
    const className = nodule.possible ? "badge possible" : "badge";
    const attributes = { className, href: `#nodule-${nodule.number}`, style: `--ink: rgb(${nodule.colour})` };
    return [label("a", nodule.number, attributes), nodule];
  });
  let turn = 20, tilt = 10;

  function draw() {
    const [a, b] = [turn, tilt].map((degrees) => degrees * Math.PI / 180);
    // Rows are screen right, screen up and towards the eye, in patient coordinates.
    const rows = [
      [Math.cos(a), Math.sin(a), 0],
      [-Math.sin(a) * Math.sin(b), Math.cos(a) * Math.sin(b), Math.cos(b)],
      [Math.sin(a) * Math.cos(b), -Math.cos(a) * Math.cos(b), Math.sin(b)],
    ];
    const seen = (point) => rows.map((row) => row.reduce((sum, value, i) => sum + value * point[i], 0));
    const put = (element, x, y) => Object.assign(element.style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
    canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio);
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.depthMask(true);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.SRC_ALPHA, gl.ONE_MINUS_SRC_ALPHA);
    gl.uniformMatrix3fv(uniform("view"), true, rows.flat());
    gl.uniform1f(uniform("reach"), reach);
    for (const body of bodies) {
      gl.depthMask(!body.glass);
      gl.uniform1i(uniform("glass"), body.glass);
      gl.uniform3fv(uniform("colour"), body.colour.map((value) => value / 255));
      gl.bindVertexArray(body.arrays);
      gl.drawElements(gl.TRIANGLES, body.count, gl.UNSIGNED_INT, 0);
    }
    for (const [letter, direction] of letters) {
      const [x, y, z] = seen(direction);
      put(letter, 0.92 * x / Math.hypot(x, y), (y > 0 ? 0.94 : 0.8) * y / Math.hypot(x, y));
      letter.hidden = Math.abs(z) > 0.71;
    }
    for (const [badge, nodule] of badges) {
      const [x, y] = seen(nodule.center);
      const clear = 0.7 * nodule.radius / reach + 0.045;
      put(badge, x / reach + Math.sign(x || 1) * clear, y / reach + clear);
    }
  }

  function look(newTurn, newTilt) {
    [turn, tilt] = [newTurn, Math.max(-90, Math.min(90, newTilt))];
    draw();
  }

  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) look(turn - event.movementX / 2, tilt + event.movementY / 2);
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [10, 0], ArrowRight: [-10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] }[event.key];
    if (step) {
      event.preventDefault();
      look(turn + step[0], tilt + step[1]);
    }
  };
  for (const button of frame.querySelectorAll("button")) {
    button.onclick = () => look(...button.dataset.view.split(",").map(Number));
  }
  new ResizeObserver(draw).observe(frame);
}

if (gl) {
  start();
} else {
  frame.querySelector("p").textContent = "The 3D view needs WebGL 2, which this browser does not offer.";
  frame.querySelector("nav").remove();
}
