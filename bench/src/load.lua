-- Replays a file of raw requests, and counts the replies that are not a 200 with the expected text.
-- Arguments: the file, the text, and "once" to stop when no request is left.

local requests, position, expected, once, thread = {}, 0, nil, false, nil
failures = 0

function setup(only_thread)
  thread = only_thread
end

function init(arguments)
  for request in assert(io.open(arguments[1], "rb")):read("*a"):gmatch("[^\30]+") do
    requests[#requests + 1] = request
  end
  expected, once = arguments[2], arguments[3] == "once"
end

function request()
  position = position % #requests + 1
  if once and position == #requests then
    wrk.thread:stop()
  end
  return requests[position]
end

function response(status, _, body)
  if status ~= 200 or not body:find(expected, 1, true) then
    failures = failures + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local failed = thread:get("failures") + errors.connect + errors.read + errors.write
  io.write(string.format("\n%d %d %d\n", summary.requests, failed, latency:percentile(99)))
end
