<EagleML><aTransaction><a xmlns:p="u" p:k="1"><b><c>1</c></b><b/></a><a xmlns:q="v" q:k="2"><b xmlns="w"><c/></b><ds><d/></ds></a></aTransaction></EagleML>
