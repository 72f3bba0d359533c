// Image files whose labels are in a table of text.

#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

struct LabelLists : ::testing::Test {
  void add(const Names& names) const {
    for (const std::string& name : names)
      write_file(set / name, io::encode_png(smooth_image(4, 4)));
  }
  // The class of each image of a split, in their order.
  static std::string classes_of(const io::SplitPtr& split) {
    std::string text;
    for (Index i = 0; i < split->info().size; ++i)
      text += split->info().class_name(split->label(i)) + ";";
    return text;
  }
  std::string read(const std::string& list, const io::DataOptions& options = {}) const {
    write_file(set / "labels.csv", list);
    return classes_of(io::open_data_set(set, options).splits[0]);
  }
  std::string refusal(const std::string& list) const {
    return rejection([&] { read(list); });
  }

  ScratchFolder folder;
  fs::path set = folder / "set";
};

TEST_F(LabelLists, AreReadAsPeopleSaveThem) {
  add({"images/0.png", "images/1.png", "images/2.png"});
  for (const char* list :
       {"file,label\n0.png,dog\n1.png,cat\n2.png,dog\n",
        "\ufeffMy pets;;\r\n;;\r\nClass;File;\r\ndog;2.PNG;\r\n;;\r\n\"cat\";1.png;\r\ndog ; "
        "0.png;\r\n",
        "images/0.png dog\nimages\\1.png   cat\n./images/2.png\tdog",
        "id\tspecies\n0\tdog\n1\tcat\n2\tdog\n",
        ",path,label,label_id,weight\n0,/old/set/images/2.png,dog,4,1.5\n1,/old/set/images/"
        "1.png,cat,3,2\n2,/old/set/images/0.png,dog,4,1\n",
        "0.png\tdog\t0\t0\t3\t3\n1.png\tcat\t1\t0\t3\t2\n2.png\tdog\t0\t1\t2\t3\n"}) {
    EXPECT_EQ(read(list), "dog;cat;dog;") << list;
  }
  EXPECT_EQ(read("0.png,\"a, \"\"b\"\"\"\n1.png,c\n2.png,c"), "a, \"b\";c;c;");
  EXPECT_EQ(read("0.png,caf\u00e9\n1.png,cafe\u0301\n2.png,c"), "caf\u00e9;caf\u00e9;c;");
  EXPECT_EQ(read("0.png,10\n1.png,2.0\n2.png,1", {.label_base = 1}), "9;1;0;");
}

TEST_F(LabelLists, MistakesAndDoubtAreRefusedWithTheLine) {
  add({"0.png", "1.png", "2.png"});
  EXPECT_TRUE(says(refusal("0.png,a\n1.png,b\n"), {"2.png has no row in", "labels.csv"}));
  EXPECT_EQ(read("0.png,a\n1.png,b\n", {.skips_bad = true}), "a;b;");
  EXPECT_TRUE(says(refusal("0.png,a\n1.png,b\n2.png,a\n3.png,b"), {"line 4", "'3.png'"}));
  EXPECT_TRUE(says(refusal("0.png,a\n1.png,\n2.png,b"), {"line 2", "missing"}));
  EXPECT_TRUE(says(refusal("0.png,a\n1.png,b\n2.png,a\n0.png,b"), {"line 4", "another class"}));
  EXPECT_TRUE(says(refusal("0.png,0\n1.png,0.5\n2.png,1"), {"line 2", "whole number"}));
  EXPECT_TRUE(says(refusal("0.png,0\n1.png,9999999\n2.png,1"), {"line 2", "9999999", "--classes"}));
  EXPECT_TRUE(says(refusal("0.png,Cat\n1.png,cat\n2.png,dog"), {"'Cat' and 'cat'"}));
  EXPECT_TRUE(
      says(refusal("file,label,note\n0.png,,a\n1.png,,b\n2.png,,c"), {"line 2", "missing"}));
  const std::string two = "file,genus,colour\n0.png,a,red\n1.png,b,red\n2.png,a,blue";
  EXPECT_TRUE(says(refusal(two), {"'genus', 'colour'", "--labels"}));
  EXPECT_EQ(read(two, {.labels = "Colour"}), "red;red;blue;");
  EXPECT_FALSE(io::open_data_set(set, {.labels_optional = true}).splits[0]->info().labelled);
  add({"3.png", "4.png"});
  EXPECT_TRUE(
      says(refusal("0.png,0\n1.png,1\n2.png,#DIV/0!\n3.png,1\n4.png,0"), {"line 3", "no number"}));
}

TEST_F(LabelLists, ServeTheLayoutsOfContestsAndOfTinyImageNet) {
  add({"train/a.png", "train/b.png", "test/c.png"});
  write_file(set / "train.csv", "id,label\na,dog\nb,cat\n");
  write_file(set / "sample_submission.csv", "id,label\nc,dog\n");
  EXPECT_EQ(io::open_data_set(set).splits.size(), 1U);
  EXPECT_EQ(classes_of(io::open_data_set(set / "train").splits[0]), "dog;cat;");

  fs::remove_all(set);
  add({"train/ant/images/1.png", "train/bee/images/1.png", "val/images/v_0.png"});
  write_file(set / "val/val_annotations.txt", "v_0.png\tbee\t0\t0\t3\t3\n");
  EXPECT_EQ(labels_of(*io::open_data_set(set).find("val")), Values{1});
}

TEST_F(LabelLists, NoOtherColumnIsTakenForTheImagesOrTheLabels) {
  add({"0.png", "1.png", "2.png"});
  for (const char* header : {"idx,id,label", ",id,label"})
    EXPECT_EQ(read(std::string(header) + "\n0,2,c\n1,0,a\n2,1,b"), "a;b;c;") << header;
  EXPECT_TRUE(says(refusal("0,2,c\n1,0,a\n2,1,b"), {"columns 1 and 2", "`file`"}));
  EXPECT_EQ(read("/old/pets/0.png,a\nC:\\pets\\1.png,b\n2.png,c"), "a;b;c;");
  for (const char* header : {"file,x,y,kind", "file,x,target_size,kind"})
    EXPECT_TRUE(says(refusal(std::string(header) + "\n0.png,1,5,a\n1.png,2,5,b\n2.png,3,6,a"),
                     {"several columns"}));
}

TEST_F(LabelLists, ARowLabelsOnlyOneOfTwoImagesOfItsName) {
  add({"train/0.png", "train/1.png", "test/0.png"});
  EXPECT_EQ(read("file,label\n0.png,a\n1.png,b"), "a;b;");
  EXPECT_EQ(io::open_data_set(set).splits.size(), 1U);
  EXPECT_FALSE(
      io::open_data_set(set / "test", {.labels_optional = true}).splits[0]->info().labelled);
  for (const char* list : {"file,split,label\n0.png,train,a\n1.png,train,b\n0.png,test,b",
                           "train/0.png,a\ntrain/1.png,b\ntest/0.png,b"}) {
    EXPECT_EQ(read(list), "a;b;");
    EXPECT_EQ(classes_of(io::open_data_set(set).find("val")), "b;");
  }
}

TEST_F(LabelLists, MayTellTheSplits) {
  add({"0.png", "1.png", "2.png"});
  EXPECT_EQ(read("file,set,kind\n0.png,train,a\n1.png,test,b\n2.png,train,b"), "a;b;");
  EXPECT_EQ(classes_of(io::open_data_set(set).find("val")), "b;");
  EXPECT_EQ(read("file,is_valid,kind\n0.png,False,a\n1.png,True,b\n2.png,False,b"), "a;b;");
  EXPECT_TRUE(says(refusal("file,set,kind\n0.png,train,a\n1.png,test,b\n2.png,,b"),
                   {"line 4", "no split"}));
  fs::remove(set / "labels.csv");
  write_file(set / "train.csv", "0.png,a\n2.png,b");
  write_file(set / "val.csv", "1.png,b");
  EXPECT_EQ(classes_of(io::open_data_set(set).find("train")), "a;b;");
  EXPECT_EQ(classes_of(io::open_data_set(set).find("val")), "b;");
}

TEST_F(LabelLists, ThatContradictTheFoldersMustBeChosen) {
  add({"part1/0.png", "part1/1.png", "part2/2.png"});
  EXPECT_EQ(read("file,label\n0.png,x\n1.png,x\n2.png,y"), "part1;part1;part2;");
  const std::string other = "file,label\n0.png,x\n1.png,y\n2.png,y";
  EXPECT_TRUE(says(refusal(other), {"other classes", "--labels label", "move the list"}));
  EXPECT_EQ(read(other, {.labels = "label"}), "x;y;y;");
  EXPECT_EQ(read(other, {.labels = set / "labels.csv"}), "x;y;y;");
}

}  // namespace
}  // namespace lockstep::testing
