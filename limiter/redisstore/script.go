package redisstore

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"rate-limiting-go/limiter/redisconn"
)

//go:embed lua
var luaFiles embed.FS

var (
	decideScript    = redisconn.NewBatchScript("take", bundle("decide"))
	operatorScript  = redisconn.NewBatchScript("operator", bundle("operator"))
	heartbeatScript = redisconn.NewScript("heartbeat", luaSource("heartbeat"))
)

func luaSource(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // a script names a module that does not exist
	}
	return string(source)
}

var requireCall = regexp.MustCompile(`require[ (]'(\w+)'`)

// bundle returns a Lua file together with the modules that it requires, since Redis has no require.
//
// Redis builds a script's functions anew on each run. A module's are built only when it is first required, so a run
// pays for no algorithm or feature that its limits do not use.
func bundle(main string) string {
	var script strings.Builder
	script.WriteString("local require\nlocal function run_module(name)\n")
	for _, name := range requiredBy(main, nil) {
		fmt.Fprintf(&script, "if name == '%s' then\n%send\n", name, luaSource(name))
	}
	return script.String() + "end\n" + requireSource + luaSource(main)
}

const requireSource = `
local loaded = { batch = false, plain = false, fade = false, life = false } -- with room for the usual modules
function require(name)
  local module = loaded[name]
  if not module then
    module = run_module(name)
    loaded[name] = module
  end
  return module
end
`

// requiredBy adds to found the modules that a file requires, directly or not.
func requiredBy(name string, found []string) []string {
	for _, match := range requireCall.FindAllStringSubmatch(luaSource(name), -1) {
		if module := match[1]; !slices.Contains(found, module) {
			found = requiredBy(module, append(found, module))
		}
	}
	return found
}
