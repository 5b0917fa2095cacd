"""Sorting in the views that draw their own rows, and what else their lists hold."""

from screens import Screen, example, layers


def in_order(screen, *words):
    def holds():
        places = [screen.text().find(word) for word in words]
        return min(places) >= 0 and places == sorted(places)

    screen.until(holds, f"{words} in this order")


def test_findings_and_history(tmp_path):
    with Screen(tmp_path, example(tmp_path, "encoder.onnx")) as screen:
        screen.see("encoder.onnx")
        screen.press("t", "F")
        screen.see("square-overflow")
        screen.on("mask-overflow")
        screen.press(">")
        screen.on("epsilon-lost")
        screen.press("I")
        screen.see("by rule↓")
        screen.on("square-overflow")
        screen.press(">", "I", "Enter")  # the rarest rule is first, and Enter goes to its one finding
        screen.on("/Mul")
        screen.enter(":apply convert --to f16")
        screen.see("Applied")
        screen.enter(":apply autocast")
        screen.see("Applied autocast")
        screen.press("H", ">", ">")
        in_order(screen, "@0 as opened", "@2 autocast", "@1 convert")
        screen.press("G", "Enter")
        screen.on("@1 convert", "(current)")


def test_differences(tmp_path):
    example(tmp_path, "classifier-fp8.onnx")
    with Screen(tmp_path, example(tmp_path, "classifier.onnx")) as screen:
        screen.see("classifier.onnx")
        screen.enter(":diff classifier-fp8.onnx")
        screen.see("worst inf layer1.conv2.weight")
        screen.press("l", ">", "j")
        screen.on("head.weight")
        screen.see("by name↑", "worst inf layer1.conv2.weight")
        screen.press("Enter")
        screen.on("/head/Gemm")


def test_layers(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("layers.onnx")
        screen.enter(":measure --as f16")
        screen.see("Output error")
        screen.press("L", "c", "c")
        screen.see("by headroom")
        screen.press(">")
        screen.see("worst first in mlp")
        screen.on(" 1 ")
        screen.press("I")
        screen.on(" 0 ")
        screen.press("G", "Enter")
        screen.on("layer.1/mlp")


def test_integer_codes_are_among_the_weights(tmp_path):
    with Screen(tmp_path, example(tmp_path, "encoder.onnx")) as screen:
        screen.see("encoder.onnx")
        screen.enter(":apply quantize --to i4 --symmetric")
        screen.see("Applied")
        screen.press("w")
        screen.see("by damage")
        screen.press("s", "s")
        screen.on("layer.1.mlp.down", "i4/32", "426")  # the original peaks at -423.6
        screen.see("decoded: min -42")
        screen.press("V")
        screen.see("in blocks of 32", "reference")


def test_a_float8_target_is_measured_without_the_back_end(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("layers.onnx")
        screen.enter(":target e4m3fn")
        screen.press("B", "m", "Enter")
        screen.see("Output error")
