"""Train on each set's train.tif, and score the exported labels on all other slices."""

from harness import HERE, LABELLED_SETS, arguments, header, measure, mummyseg, row, trained


def main() -> None:
    options = arguments(__doc__, sets=LABELLED_SETS, presets=("default", "fast", "best"), workers=2)
    header("Preset", "Set", "Accuracy", "Mean IoU", "Volume error", "Held-out mean IoU", "Training, s", "Segmenting, s")
    for preset in options.presets:
        for name in options.sets:
            project, training = trained(options.data / name, preset, options.scratch, "--workers", options.workers)
            segmenting = mummyseg("segment", project, "--workers", options.workers)
            (labels := project / "labels.tif").unlink(missing_ok=True)
            mummyseg("export", project, labels)
            scores = measure(HERE / "score.py", options.data / name, labels).result
            held_out = (training.result["held_out"] or {}).get("mean_iou", "")
            times = f"{training.seconds:.0f}", f"{segmenting.seconds:.1f}"
            _, *errors = scores["volume_error"].values()  # The first class is the background.
            volumes = f"{sum(map(abs, errors)) / len(errors):.1f} ({', '.join(f'{each:+}' for each in errors)})"
            row(preset, name, scores["accuracy"], scores["mean_iou"], volumes, held_out, *times)


if __name__ == "__main__":
    main()
