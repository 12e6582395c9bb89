-- Each kind of Lua in this project runs in a different host, which gives it different globals.
std = "ngx_lua"
max_line_length = 120
exclude_files = { "bin", "dist" }

read_globals = { "kong" }

-- Redis scripts.
local redis_script = {
  std = "lua51",
  new_read_globals = { "redis", "KEYS", "ARGV", "bit", "cjson", "cmsgpack", "struct" },
}
files["limiter"] = redis_script
files["plugin/activity"] = redis_script

-- wrk scripts. wrk calls the first six by name, and reads a thread's results from its globals.
files["test/tools/*/*.lua"] = {
  std = "luajit",
  new_read_globals = {},
  globals = { "setup", "init", "delay", "request", "response", "done", "wrk", "counts", "wrong" },
}
