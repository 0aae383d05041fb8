# shellcheck shell=bash
# Sourced by the other scripts.

if ! command -v cargo >/dev/null; then
    echo "There is no cargo on the PATH. Install Rust 1.100 or later with rustup; Debian's own is too old." >&2
    exit 1
fi

# What building and running the gateway needs.
base_packages=(build-essential ca-certificates libclang-dev libssl-dev pkg-config postgresql postgresql-client zlib1g-dev)

# Installs those of the base packages and of its arguments that are missing, and says which before it does.
install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get. Going on as if this system had its own forms of: ${base_packages[*]} $*" >&2
        return 0
    fi
    for package in "${base_packages[@]}" "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing system packages: ${missing[*]}"
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "That needs root, and there is no sudo. As root, run this, and then try again:" >&2
            echo "    apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -q
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"

    # The tests start these servers themselves, on loopback. Installing them must not open this machine to the network.
    for package in "${missing[@]}"; do
        if [[ -d /run/systemd/system && $package =~ ^(openssh-server|pgbouncer|rabbitmq-server|vsftpd)$ ]]; then
            [[ $package == openssh-server ]] && package=ssh
            "${as_root[@]}" systemctl disable --now "$package.service"
            "${as_root[@]}" systemctl disable --now "${package/rabbitmq-server/epmd}.socket" 2>/dev/null || true
        fi
    done
}

# Stops unless a program is on the PATH in this version or a later one. Debian's own are too old to install instead.
require_version() {
    local program=$1 least=$2 found
    found=$("$program" --version 2>/dev/null | grep -oE '[0-9]+(\.[0-9]+)*' | head -n 1) || true
    printf '%s\n' "$least" "$found" | sort --check=quiet --version-sort && return
    echo "This needs $program $least or later on the PATH, and found ${found:-none}." >&2
    return 1
}

install_python_packages() {
    require_version python3 "$(<.python-version)"
    cmp -s tests/requirements.txt target/python/requirements.txt && return
    echo "Installing the Python packages of tests/requirements.txt into target/python"
    python3 -m venv --clear target/python
    target/python/bin/pip install -q -r tests/requirements.txt
    cp tests/requirements.txt target/python/
}

# Copies the dependencies of a pom.xml into a folder.
install_jars() {
    local pom=$1 folder=$2 name=$3
    require_version java 25
    require_version mvn 3.10
    cmp -s "$pom" "$folder/pom.xml" && return
    echo "Installing $name into $folder"
    rm -rf "$folder"
    mvn -B -q -f "$pom" org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies \
        -DoutputDirectory="$PWD/$folder"
    cp "$pom" "$folder/"
}

# Its package conflicts with that of vsftpd, so it is only unpacked, and only the libraries that it needs are installed.
install_proftpd() {
    [[ -x target/proftpd/usr/sbin/proftpd ]] && return
    local libraries package
    command -v apt-get >/dev/null || { echo "Unpack ProFTPD with mod_tls into target/proftpd." >&2 && return; }
    # A machine that had all other packages may have no package lists yet.
    apt-cache show proftpd-mod-crypto >/dev/null 2>&1 || ((EUID != 0)) || apt-get update -q
    mapfile -t libraries < <(apt-cache depends proftpd-core proftpd-mod-crypto | awk '$1 == "Depends:" && $2 ~ /^lib/ {print $2}')
    install_packages "${libraries[@]}"
    echo "Unpacking ProFTPD into target/proftpd"
    mkdir -p target/proftpd
    (cd target/proftpd && apt-get download -q proftpd-core proftpd-mod-crypto)
    for package in target/proftpd/proftpd-{mod-crypto,core}_*.deb; do
        dpkg-deb -x "$package" target/proftpd
    done
}
