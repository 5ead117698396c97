"use strict";

const COLOURS = { green: "#22c55e", red: "#ef4444", amber: "#f59e0b", blue: "#3b82f6", grey: "#9ca3af" };
const REFRESH_MS = 30000;

document.addEventListener("DOMContentLoaded", () => {
  const charts = JSON.parse(document.getElementById("charts").textContent);
  const duration = (ms) => (ms > charts.last_bound ? `>${duration(charts.last_bound)}` : ms < 1000 ? `${ms}ms` : `${ms / 1000}s`);
  const grid = { color: "#9ca3af30" };
  Chart.defaults.color = "#8b93a1";

  const draw = (name, type, y, label) =>
    name in charts &&
    new Chart(document.getElementById(name), {
      type,
      data: {
        labels: charts.labels,
        datasets: charts[name].map(([title, colour, data]) => ({
          label: title, data, backgroundColor: COLOURS[colour], borderColor: COLOURS[colour],
          borderWidth: type === "line" ? 1.5 : 0, pointRadius: 1.5,
        })),
      },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        plugins: {
          legend: { position: "bottom", labels: { boxWidth: 8, boxHeight: 8 } },
          tooltip: { callbacks: label ? { label } : {} },
        },
        scales: {
          x: { stacked: true, grid: { display: false }, ticks: { maxTicksLimit: 5, maxRotation: 0 } },
          y: { grid, ...y },
        },
      },
    });

  const counts = { beginAtZero: true, ticks: { precision: 0, maxTicksLimit: 5 } };
  const decades = (axis) => (axis.ticks = [1, 10, 100, 1000, 10000, 60000].filter((ms) => ms <= axis.max).map((value) => ({ value })));
  draw("throughput", "bar", { ...counts, stacked: true });
  draw("upcoming", "bar", counts);
  draw("failures", "bar", counts);
  draw(
    "lateness", "line",
    { type: "logarithmic", min: 1, suggestedMax: 1000, afterBuildTicks: decades, ticks: { callback: duration } },
    (point) => `${point.dataset.label} ${duration(point.raw)}`,
  );
  if ("throughput" in charts) setInterval(() => document.hidden || location.reload(), REFRESH_MS);
});
