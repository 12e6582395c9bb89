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

var requireCall = regexp.MustCompile(`require\W+(\w+)'`)

// bundle returns a Lua file together with the modules that it requires, since Redis has no require.
//
// Redis builds a script's functions anew on each run. A module's are built only when it is first required, so a run
// pays for no algorithm or feature that its limits do not use.
func bundle(main string) string {
	var script strings.Builder
	script.WriteString("local loaded = {}\nlocal function require(name)\n")
	script.WriteString("local module = loaded[name]\nif module then return module\n")
	for _, name := range requiredBy(main, nil) {
		fmt.Fprintf(&script, "elseif name == '%s' then module = (function()\n%send)()\n", name, luaSource(name))
	}
	script.WriteString("end\nloaded[name] = module\nreturn module\nend\n")
	return script.String() + luaSource(main)
}

// requiredBy adds to found the modules that a file requires, directly or not.
func requiredBy(name string, found []string) []string {
	for _, match := range requireCall.FindAllStringSubmatch(luaSource(name), -1) {
		if module := match[1]; !slices.Contains(found, module) {
			found = requiredBy(module, append(found, module))
		}
	}
	return found
}
