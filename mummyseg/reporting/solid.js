// Draws each class's surface voxels as shaded dots with a depth buffer, which needs no graphics card.
(async () => {
  const canvas = document.getElementById("solid"), data = JSON.parse(canvas.dataset.volume);
  const packed = Uint8Array.from(atob(data.classes), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const classes = new Uint8Array(await new Response(stream).arrayBuffer());
  const [depth, height, width] = data.shape, [sz, sy, sx] = data.sides;
  const boxes = [...document.querySelectorAll("#shown input")], cut = document.getElementById("cut");
  if (canvas.clientWidth < 600) canvas.width = canvas.height;  // On a phone, a wide view would be tiny.
  const context = canvas.getContext("2d"), image = context.createImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer), nearest = new Float32Array(pixels.length);
  const fit = canvas.height / Math.hypot(depth * sz, height * sy, width * sx);
  let dots = [], turn = 2.6, tilt = 0.35, zoom = 1.1, isDue = false;

  // The volume has a margin of two voxels that belong to no class.
  function findDots() {
    const shown = new Uint8Array(256), solid = new Uint8Array(classes.length), plane = height * width;
    boxes.forEach((box, index) => (shown[index] = box.checked));
    const lastRow = 2 + (height - 4) * (1 - cut.value / 100);
    for (let at = 0; at < solid.length; at++) solid[at] = shown[classes[at]] && (at % plane) / width < lastRow;
    dots = [];
    for (let at = 0; at < solid.length; at++) {
      if (!solid[at] || solid[at - 1] & solid[at + 1] & solid[at - width] & solid[at + width] & solid[at - plane] & solid[at + plane]) continue;
      let nx = 0, ny = 0, nz = 0;
      for (let z = -2; z <= 2; z++) for (let y = -2; y <= 2; y++) for (let x = -2; x <= 2; x++) {
        if (solid[at + z * plane + y * width + x] && x * x + y * y + z * z < 7) nx += x, ny += y, nz += z;
      }
      const length = Math.hypot(nx / sx, ny / sy, nz / sz) || 1;
      dots.push(
        ((at % width) - width / 2) * sx, (Math.floor((at % plane) / width) - height / 2) * sy, (Math.floor(at / plane) - depth / 2) * sz,
        nx / sx / length, ny / sy / length, nz / sz / length, classes[at],
      );
    }
    canvas.dataset.dots = dots.length / 7;
    draw();
  }

  function draw() {
    const [ct, st, cu, su] = [Math.cos(turn), Math.sin(turn), Math.cos(tilt), Math.sin(tilt)], scale = fit * zoom;
    const size = Math.ceil(1.4 * scale * Math.max(sz, sy, sx)), {width: columns, height: rows} = canvas;
    pixels.fill(0);
    nearest.fill(Infinity);
    for (let i = 0; i < dots.length; i += 7) {
      const away = dots[i] * st + dots[i + 1] * ct, far = away * cu - dots[i + 2] * su;
      const left = Math.round(columns / 2 + scale * (dots[i] * ct - dots[i + 1] * st) - size / 2);
      const top = Math.round(rows / 2 - scale * (dots[i + 2] * cu + away * su) - size / 2);
      const inwards = dots[i + 3] * st + dots[i + 4] * ct, right = dots[i + 3] * ct - dots[i + 4] * st;
      const lit = 0.85 * (inwards * cu - dots[i + 5] * su) + 0.3 * right - 0.43 * (dots[i + 5] * cu + inwards * su);
      const shade = 0.25 + 0.75 * Math.min(Math.abs(lit), 1), [red, green, blue] = data.colours[dots[i + 6]];
      const colour = (255 << 24) | ((blue * shade) << 16) | ((green * shade) << 8) | (red * shade);
      for (let y = Math.max(top, 0); y < Math.min(top + size, rows); y++) {
        for (let x = Math.max(left, 0); x < Math.min(left + size, columns); x++) {
          if (far < nearest[y * columns + x]) nearest[y * columns + x] = far, pixels[y * columns + x] = colour;
        }
      }
    }
    context.putImageData(image, 0, 0);
    showScale((columns / scale) * data.unit);
    isDue = false;
  }

  // As in scale_bars.py, for a view that is so many millimetres or voxels wide.
  function showScale(across) {
    const longest = Math.max(0.3 * across, data.isInMm ? 0 : 1), power = 10 ** Math.floor(Math.log10(longest));
    const length = power * [5, 2, 1].find((step) => step * power <= longest * 1.000001);
    const [unit, size] = !data.isInMm ? ["voxels", 1] : length > 0.999 ? ["mm", 1] : ["µm", 0.001];
    const bar = document.getElementById("scale");
    bar.style.width = `${(100 * length) / across}%`;
    bar.textContent = `${+(length / size).toPrecision(1)} ${unit}`;
  }

  function drawSoon() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (event.buttons) turn += event.movementX / 150, tilt += event.movementY / 150, drawSoon();
  };
  document.getElementById("zoom").oninput = (event) => (zoom = event.target.value / 100, drawSoon());
  for (const control of [cut, ...boxes]) control.onchange = findDots;
  findDots();
})();
