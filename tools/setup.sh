# shellcheck shell=bash
# What ./run, tests/run and the other entry scripts share: packages, the build, ONNX Runtime and Python.
# It all speaks on standard error and leaves standard input alone, as both streams may be the program's.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
jobs=$(getconf _NPROCESSORS_ONLN 2>/dev/null || echo 2)
runtime_version=1.24.2
webgpu_version=1.27.0

# A need is PROBE=PACKAGE: how to tell that it is met, and the Debian package that meets it.
# shellcheck disable=SC2034
build_needs=(
    "program:${CC:-cc}=gcc" header:stdio.h=libc6-dev program:make=make program:cmake=cmake
    program:pkg-config=pkg-config program:protoc-c=protobuf-c-compiler
    library:libprotobuf-c=libprotobuf-c-dev library:libzip=libzip-dev library:jansson=libjansson-dev
    library:ncursesw=libncurses-dev library:libedit=libedit-dev
)

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "$0: $*"
    exit 2
}

is_met() {
    local what=${1#*:}
    case $1 in
    program:*) command -v "${what%% *}" ;;
    header:*) echo "#include <$what>" | ${CC:-cc} -E - ;;
    library:*) pkg-config --exists "$what" ;;
    module:*) python3 -c "import $what" ;;
    debian:*) ! command -v dpkg-query || dpkg-query -W -f '${Status}' "$what" | grep 'ok installed' ;;
    esac </dev/null >/dev/null 2>&1
}

as_root() {
    if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

can_install() {
    is_met program:apt-get && { [[ $EUID == 0 ]] || is_met program:sudo; }
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120 "$@" </dev/null >&2
}

# Installs what is missing of the given needs. Where it cannot, it names them and fails.
provide() {
    local need missing=()
    for need; do
        is_met "${need%=*}" || missing+=("${need##*=}")
    done
    [[ ${#missing[@]} == 0 ]] && return
    if ! can_install; then
        say "Install these packages (the names are Debian's), then run $0 again: ${missing[*]}"
        return 1
    fi
    say "Installing these packages: ${missing[*]}"
    apt_get update || say "Some package lists could not be updated; going on with those at hand."
    apt_get install --no-install-recommends "${missing[@]}"
}

# Runs a command, and shows what it printed only if it fails.
quietly() {
    local output
    output=$("$@" </dev/null 2>&1) && return
    say "$output"
    return 1
}

# configure FOLDER [CMAKE OPTIONS]
configure() {
    quietly cmake -S "$root" -B "$@"
}

# compile FOLDER [--target NAME]
compile() {
    quietly cmake --build "$@" --parallel "$jobs"
}

# Prints the path of the library that fetch_runtime left, or fails.
fetched_runtime() {
    compgen -G "$root/build/onnxruntime/libonnxruntime.*" | head -n 1 | grep .
}

# Takes ONNX Runtime's C library out of its makers' Python package. Any of the wheels would do, so the
# version of the local Python does not matter.
fetch_runtime() {
    fetched_runtime >/dev/null && return
    local pip=("${1:-python3}" -m pip) work status=0
    say "Fetching ONNX Runtime $runtime_version into build/onnxruntime"
    mkdir -p "$root/build/onnxruntime"
    work=$(mktemp -d "$root/build/wheel.XXXXXX")
    quietly "${pip[@]}" download --retries 1 --no-deps --only-binary :all: --python-version 3.12 \
        --dest "$work" "onnxruntime==$runtime_version" &&
        "${pip[0]}" -m zipfile -e "$work"/*.whl "$work" &&
        mv "$work"/onnxruntime/capi/libonnxruntime.* "$root/build/onnxruntime/" || status=1
    rm -rf "$work"
    return $status
}

# python_with FOLDER REQUIREMENTS: a virtual environment, brought up to date when its requirements change.
python_with() {
    local stamp=$1/${2//\//_}
    [[ -x $1/bin/python ]] && cmp -s "$root/$2" "$stamp" && return
    say "Installing the Python packages of $2 into ${1#"$root"/}"
    [[ -x $1/bin/pip ]] || python3 -m venv --clear "$1"
    quietly "$1/bin/python" -m pip install -r "$root/$2"
    cp "$root/$2" "$stamp"
}

venv=$root/build/venv

# The Python of the tests in $venv, and the runtime in $MANTISSA_ORT.
prepare_oracles() {
    provide module:ensurepip=python3-venv
    python_with "$venv" tests/requirements.txt
    if [[ -z ${MANTISSA_ORT:-} ]]; then
        fetch_runtime "$venv/bin/python"
        MANTISSA_ORT=$(fetched_runtime)
    fi
    export MANTISSA_ORT PYTHONDONTWRITEBYTECODE=1
}

# ONNX Runtime's WebGPU provider in $MANTISSA_DEVICE, on Mesa's software Vulkan: real f16 kernels with no GPU.
# Debian 12's Mesa is too old for it. Without micromamba, the system's own Vulkan driver has to serve.
prepare_device() {
    prepare_oracles
    export MANTISSA_DEVICE=${MANTISSA_DEVICE:-$root/build/device}
    local folder=$MANTISSA_DEVICE
    if [[ ! -d $folder/python/onnxruntime_webgpu-$webgpu_version.dist-info ]]; then
        say "Fetching ONNX Runtime $webgpu_version with WebGPU into ${folder#"$root"/}"
        quietly "$venv/bin/python" -m pip install --no-deps --no-compile --upgrade --target "$folder/python" \
            "onnxruntime-webgpu==$webgpu_version"
    fi
    if [[ ! -e $folder/loader/libvulkan.so.1 ]] && is_met program:micromamba; then
        say "Fetching Mesa's software Vulkan into ${folder#"$root"/}"
        quietly micromamba create --yes --prefix "$folder/mesa" --channel conda-forge mesa-lavapipe=26.2 libvulkan-loader
        mkdir -p "$folder/loader" # the loader alone, so that no other library of that prefix is picked up
        ln -sf ../mesa/lib/libvulkan.so.1 "$folder/loader/"
    fi
}

# The program in $MANTISSA: built here, unless that names one already.
prepare_program() {
    if [[ -z ${MANTISSA:-} ]]; then
        provide "${build_needs[@]}"
        if [[ ! -x $root/build/mantissa ]]; then
            say "Building mantissa"
            configure "$root/build"
        fi
        compile "$root/build" --target mantissa
        MANTISSA=$root/build/mantissa
    fi
    [[ $MANTISSA == /* ]] || MANTISSA=$PWD/$MANTISSA
    export MANTISSA
}

# clang with the run-time libraries of its sanitizers and fuzzer, which older releases have in one package.
provide_clang() {
    provide program:clang=clang
    local version
    version=$(clang -dumpversion)
    echo 'int main(void) { return 0; }' | clang -fsanitize=address -x c -o /dev/null - 2>/dev/null ||
        provide "debian:libclang-rt-${version%%.*}-dev=libclang-rt-${version%%.*}-dev"
}
