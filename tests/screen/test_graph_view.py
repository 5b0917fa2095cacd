"""Finding one's way in the graph: edges, folds, bodies, search, filters, marks and edits by hand."""

import onnx
from harness import CASES
from onnx import helper
from screens import Screen, layers, save


def test_edges_are_drawn_followed_and_retraced(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("├", "╯")
        screen.enter("/layer.0/residual")
        screen.on("layer.0/residual", "━")
        screen.press("]")
        screen.on("layer.1/mlp/proj")
        screen.see("Consumer 1 of 2")
        screen.press(";")
        screen.on("layer.1/residual")
        screen.press("[", ";")
        screen.on("layer.1/masked")
        screen.press("BSpace", "BSpace")
        screen.on("layer.0/residual")


def test_folds_sum_their_nodes(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("3 hidden")
        screen.press("t", "e", "h")
        screen.on("/net/layer.1/mlp/", "2 nodes")
        screen.press("h")
        screen.on("/net/layer.1/ ", "4 nodes", "f32", "✗1", "64 B")
        screen.press("s")
        screen.see("set-precision", "/net/layer.1/*")
        screen.press("Escape", "l", "l")
        screen.on("mlp/proj")
        screen.press(".")
        screen.see("layer.2/mlp/size")


def test_a_long_model_starts_folded_and_search_opens_it(tmp_path):
    with Screen(tmp_path, layers(tmp_path, 100)) as screen:
        screen.see("/net/layer.9/", "4 nodes")
        screen.type("/layer.77/mas")
        screen.on("layer.77/masked", "↑")  # the mask is too far away for a lane
        screen.press("Escape")
        screen.on("input")
        screen.enter("/reshape")
        screen.press("n", "n", "N")
        screen.on("layer.1/mlp/view")
        screen.enter("/w99")
        screen.on("layer.99/mlp/proj")
        screen.enter("/absent")
        screen.see("Nothing matches 'absent'")


def test_bodies_have_a_breadcrumb(tmp_path):
    with Screen(tmp_path, CASES / "scalar/scalar-if.onnx") as screen:
        screen.see("then_branch", "else_branch")
        screen.press("e")
        screen.see("Graph › ")
        screen.press("Escape")
        screen.on("_branch")
        screen.gone("Graph › ")
        screen.press("l")
        screen.see("Graph › ")


def test_a_pass_runs_on_the_marked_matches_of_a_filter(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.enter("&op:Mul,Add layer.2")
        screen.see("2 of 15")
        screen.press("*")
        screen.see("2 marked")
        screen.enter(":apply convert --to f16 --all")
        screen.see("Applied")
        screen.enter(":filter dtype:f16 !op:Cast")
        screen.see("layer.2/masked", "layer.2/residual", " 2 of ")
        screen.press("Escape")
        screen.see("layer.0/masked")


def test_the_selection_stays_across_apply_and_undo(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.enter("/layer.2/masked")
        screen.enter(":preview convert --to bf16")
        screen.press("Enter")
        screen.on("layer.2/masked", "bf16")
        screen.press("u")
        screen.on("layer.2/masked", "f32")


def test_keys_start_edits_by_hand(tmp_path):
    with Screen(tmp_path, layers(tmp_path)) as screen:
        screen.see("f32")
        screen.enter("/layer.0/masked")
        screen.enter("rgate")
        screen.on("gate")
        screen.enter("D")
        screen.on("- ", "gate")
        screen.press("Enter")
        screen.enter("/layer.2/mlp/proj")
        screen.enter("v3")
        screen.enter("O")
        model = onnx.load(screen.export(tmp_path / "edited.onnx"))
    assert [node.op_type for node in model.graph.node].count("Mul") == 2
    assert [output.name for output in model.graph.output] == ["h2", "p2"]
    assert (onnx.numpy_helper.to_array(model.graph.initializer[2]) == 3).all()


def test_the_detail_has_whole_names_and_attributes(tmp_path):
    name = "/" + "/".join(f"part{i}" for i in range(12))
    path = save(tmp_path / "m.onnx", [helper.make_node("LeakyRelu", ["x"], ["y"], name, alpha=0.25)], {}, ["x"], "y")
    with Screen(tmp_path, path, size=(80, 24)) as screen:
        screen.see("…/", "part11")
        screen.press("j", "Enter")
        screen.see(name, "alpha=0.25")


def test_names_stay_text_and_wide_ones_keep_their_columns(tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["a"], "层层层"), helper.make_node("Relu", ["a"], ["y"], "a\x1b[2Jb")]
    with Screen(tmp_path, save(tmp_path / "m.onnx", nodes, {}, ["x"], "y")) as screen:
        screen.see("层层层", "[2Jb")
        wide, narrow = (line.index("Relu") for line in screen.text().splitlines() if "●" in line)
        assert narrow - wide == 3
        screen.enter("/层")
        screen.on("层层层")


def test_nodes_without_a_module_follow_the_one_before_them_after_an_edit(tmp_path):
    nodes = [helper.make_node("Relu", [f"v{i - 1}" if i else "x"], [f"v{i}"], f"relu_{i}") for i in range(7)]
    for i, module in {0: "first", 1: "second", 6: "third"}.items():
        nodes[i].metadata_props.add(key="namespace", value=f": Net/{module}: Block/relu_{i}: aten.relu.default")
    with Screen(tmp_path, save(tmp_path / "new.onnx", nodes, {}, ["x"], "v6")) as screen:
        screen.see("/first/relu_0")
        screen.enter(":apply bypass relu_1")
        screen.see("Applied")
        screen.enter("/relu_0")
        screen.on("relu_0")
        screen.press("h")
        screen.on("/first/", "5 nodes")


def test_modules_from_the_metadata_fold_like_names(tmp_path):
    nodes = []
    for i in range(6):
        node = helper.make_node("Relu", [f"v{i - 1}" if i else "x"], [f"v{i}"], f"node_relu_{i}")
        namespace = f": Net/net: Stack/net.block.{i // 3}: Block/relu_{i}: aten.relu.default"
        node.metadata_props.add(key="namespace", value=namespace)
        nodes.append(node)
    nodes[5].metadata_props[0].value = "a" * 600 + "/\0/:/"
    with Screen(tmp_path, save(tmp_path / "new.onnx", nodes, {}, ["x"], "v5")) as screen:
        screen.see("/net/block.0/node_relu_0")
        screen.enter(":apply insert-cast v0 --to f16")
        screen.see("Applied")
        screen.enter("/block.0/node_relu_1")
        screen.on("node_relu_1")
        screen.press("h")
        screen.on("/net/block.0/", "5 nodes")
        screen.press("u", "s")
        screen.see("set-precision node_relu_0,node_relu_1,node_relu_2 --to")
        screen.press("Escape")
        screen.enter(":filter block.1")
        screen.gone("block.0")
        screen.see("node_relu_3", "node_relu_4")
