// Command rock packs the bridge and the binaries as a binary rock, which `luarocks install` takes with no
// compiler and no network. Run it from the repository's root.
//
// The plugin servers go into the rock's lib directory, where launcher.lua looks for them, and not into bin:
// Kong starts any plugin server that it finds in /usr/local/bin.
package main

import (
	"archive/zip"
	"crypto/md5"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const rockspec = `rockspec_format = "3.0"
package = "rate-limiting-go"
version = "%[1]s"
source = { url = "file://rate-limiting-go-%[1]s" } -- a binary rock fetches nothing, but must have this
description = {
  summary = "Rate limiting and backpressure plugins for Kong Gateway",
  license = "Apache-2.0",
}
supported_platforms = { "linux" }
build = { type = "none" }
`

// rockArch has LuaRocks's name for each of Go's architectures.
var rockArch = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

func main() {
	version := flag.String("version", "", "the release, such as 1.2.3")
	arch := flag.String("arch", "", "amd64 or arm64")
	binaries := flag.String("binaries", "", "the `directory` of the two servers and ratelimitctl")
	out := flag.String("out", "dist", "the `directory` to write the rock to")
	flag.Parse()
	if *version == "" || rockArch[*arch] == "" || *binaries == "" {
		flag.Usage()
		os.Exit(2)
	}

	revision := *version + "-1"
	files, err := collect(*binaries)
	if err != nil {
		log.Fatal(err)
	}
	files["rate-limiting-go-"+revision+".rockspec"] = fmt.Appendf(nil, rockspec, revision)
	files["rock_manifest"] = []byte("rock_manifest = " + manifest(files, "") + "\n")
	name := fmt.Sprintf("rate-limiting-go-%s.linux-%s.rock", revision, rockArch[*arch])
	err = write(filepath.Join(*out, name), files)
	if err != nil {
		log.Fatal(err)
	}
}

// collect returns the contents of the files to install, by their paths in the rock.
func collect(binaries string) (map[string][]byte, error) {
	sources := map[string]string{
		"bin/ratelimitctl":                      filepath.Join(binaries, "ratelimitctl"),
		"lib/rate-limiting-go/rate-limiting-go": filepath.Join(binaries, "rate-limiting-go"),
		"lib/rate-limiting-go/backpressure-go":  filepath.Join(binaries, "backpressure-go"),
		"doc/LICENSE":                           "LICENSE",
	}
	err := fs.WalkDir(os.DirFS("kong"), "lua", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			sources[path] = filepath.Join("kong", path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for path, source := range sources {
		files[path], err = os.ReadFile(source)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// manifest returns the Lua table by which LuaRocks knows the files below dir: an MD5 sum for each file, and
// a table for each directory. dir is empty or ends with a slash.
func manifest(files map[string][]byte, dir string) string {
	entries := map[string]string{}
	for path, content := range files {
		below, found := strings.CutPrefix(path, dir)
		name, _, isDir := strings.Cut(below, "/")
		switch {
		case !found || entries[name] != "":
		case isDir:
			entries[name] = manifest(files, dir+name+"/")
		default:
			entries[name] = fmt.Sprintf(`"%x"`, md5.Sum(content))
		}
	}
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		fmt.Fprintf(&table, "[%q] = %s,\n", name, entries[name])
	}
	return "{\n" + table.String() + "}"
}

func write(path string, files map[string][]byte) (err error) {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	archive := zip.NewWriter(file)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()}
		header.SetMode(0o644)
		if strings.HasPrefix(name, "bin/") || strings.HasPrefix(name, "lib/") {
			header.SetMode(0o755)
		}
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		_, err = entry.Write(files[name])
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
