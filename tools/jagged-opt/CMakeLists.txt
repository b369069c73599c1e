jagged_tool(jagged-opt jagged-opt.cpp LINK JaggedToolSupport)
