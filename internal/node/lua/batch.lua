-- Runs the operations that are left, each so that a failure is its own and not
-- the batch's.

for _, op in ipairs(left) do
  if op.other then
    describe(op.other)
  end
  local ok, answer = pcall(verbs[op.verb], describe(op))
  if not ok then
    answer = { FAILED, type(answer) == 'table' and answer.err or tostring(answer) }
  end
  if answer then
    answer[#answer + 1] = op.index
    reply[#reply + 1] = answer
  end
end
settle()
